// Tells her that something waits, while she is in another tab or another program.

import { byId, on, typed } from "./dom.js";

const canNotify = "Notification" in window && isSecureContext;

/** @type {Set<string>} */
let known = new Set();

/** @param {string[]} waiting The ids of all that waits for her. */
export function alertTo(waiting) {
  const count = waiting.length;
  document.title = count ? `(${count}) Waiting for you · partywall` : "partywall";
  typed("tab-icon", HTMLLinkElement).href = count ? "console/icon-waiting.svg" : "console/icon.svg";
  byId("notify").hidden = !canNotify || Notification.permission !== "default";
  const isNews = waiting.some((id) => !known.has(id));
  known = new Set(waiting);
  if (isNews && canNotify && Notification.permission === "granted" && !document.hasFocus()) {
    // It says nothing of the call, since a locked screen may show it.
    new Notification("An agent is waiting for you", { tag: "partywall" }).onclick = () => focus();
  }
}

on(byId("notify"), "click", async () => {
  await Notification.requestPermission();
  byId("notify").hidden = true;
});
