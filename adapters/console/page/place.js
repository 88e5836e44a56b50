// Where she is. The address holds the agent and the conversation, so Back and reloading work.

import { byId, make, on } from "./dom.js";

/** @typedef {{agent: string, conversation: string | null}} Place */

const wide = matchMedia("(width >= 72rem)");

/** The fields of the address. */
export function fields() {
  return new URLSearchParams(location.hash.slice(1));
}

/** @returns {Place} */
export function here() {
  return { agent: fields().get("agent") ?? "", conversation: fields().get("conversation") };
}

/** @param {Place} place */
export function addressOf({ agent, conversation }) {
  return `#${new URLSearchParams(conversation === null ? { agent } : { agent, conversation })}`;
}

/** @param {Place} place @param {string} text */
export function linkTo(place, text) {
  const link = make("a", "", text);
  link.href = addressOf(place);
  link.dir = "auto";
  link.addEventListener("click", () => showDrawer(""));
  return link;
}

/** On a narrow screen the lists lie over the chat, one at a time. @param {string} name */
export function showDrawer(name) {
  const wasOpen = Boolean(byId("console").dataset.drawer);
  byId("console").dataset.drawer = name;
  if (name) byId(name === "activity" ? "to-tasks" : "conversations-title").focus();
  else if (wasOpen) byId("scroller").focus();
}

export function showActivity() {
  if (wide.matches) byId("console").classList.remove("without-activity");
  else showDrawer("activity");
}

for (const opener of document.querySelectorAll("button[data-opens]")) {
  if (!(opener instanceof HTMLElement)) continue;
  on(opener, "click", () => {
    if (wide.matches) byId("console").classList.toggle("without-activity");
    else showDrawer(opener.dataset.opens ?? "");
  });
}
byId("console").addEventListener(
  "click",
  ({ target }) => target === byId("console") && showDrawer(""),
);
addEventListener("keydown", ({ key }) => key === "Escape" && showDrawer(""));
