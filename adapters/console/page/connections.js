// Her connections, and the links that lead to them.

/** @import { Person } from "./api.js" */
import { forActor, request } from "./api.js";
import { button, byId, exact, make, on, typed, who } from "./dom.js";
import { kept } from "./entrance.js";
import { fields } from "./place.js";
import { explain } from "./words.js";

/**
 * @typedef {{name: string, actor: string | null}} Which
 * @typedef {Which & {kind: "exchange" | "oauth" | "personal" | null, connected: boolean}} Connection
 */

const dialog = typed("connections", HTMLDialogElement);

/** Acts on an address that is a link to a connection, or the way back from a service. @param {Person} you */
export async function followLink(you) {
  const given = fields();
  const [asked, answered] = [given.get("connect"), given.get("connected")];
  if (asked === null && answered === null) return;
  /** @type {(Which & {address: string}) | null} */
  const begun = kept.get("consent");
  kept.set("consent", undefined);
  history.replaceState(
    null,
    "",
    location.pathname + (answered === null ? "" : (begun?.address ?? "")),
  );
  if (asked !== null) {
    const isHers = given.get("for") === you.subject && given.get("tenant") === you.tenant;
    if (isHers) return showConnections({ name: asked, actor: given.get("actor") });
    return refuse("That link is for someone else, so it does nothing here.");
  }
  if (!begun || begun.name !== answered)
    return refuse("That consent was not begun in this tab, so it was not used.");
  const [code, state, iss] = ["code", "state", "iss"].map((name) => given.get(name));
  if (code === null) return showConnections(begun, "The service did not connect you.");
  await change(begun, "PUT", { code, state, iss, actor: begun.actor });
}

/** @param {Which} [wanted] The one that she has come for. @param {string} [news] */
export async function showConnections(wanted, news = "") {
  /** @type {Connection[]} */
  const all = (await (await request("GET", "connections")).json()).items;
  const isWanted = (/** @type {Which} */ it) =>
    it.name === wanted?.name && it.actor === wanted.actor;
  const own = all.find(({ name }) => name === wanted?.name);
  if (wanted && own && !all.some(isWanted))
    all.push({ ...own, actor: wanted.actor, connected: false });
  all.sort((one, other) => Number(isWanted(other)) - Number(isWanted(one)));
  show(all.map(row), news);
}

/** @param {string} why */
function refuse(why) {
  show([], why);
}

/** @param {Node[]} rows @param {string} news */
function show(rows, news) {
  byId("connection-list").replaceChildren(...rows);
  if (!dialog.open) dialog.showModal();
  byId("connections-title").focus();
  byId("connection-news").textContent = news;
}

/** @param {Connection} connection */
function row(connection) {
  const { name, actor, kind, connected } = connection;
  const state = make(
    "span",
    `stage ${connected ? "done" : ""}`,
    connected ? "Connected" : "Not connected",
  );
  const whose =
    actor === null ? null : make("p", "meta", "For ", who(actor), ", which will act as you there");
  const secret = Object.assign(make("input", ""), {
    type: "password",
    autocomplete: "off",
    required: true,
  });
  secret.ariaLabel = secret.placeholder = "Your secret";
  const verb = kind === "exchange" ? "Try again" : connected ? "Reconnect" : "Connect";
  const controls = make(
    "form",
    "actions",
    kind === "personal" ? secret : null,
    connected && kind !== "exchange"
      ? button("Remove", "", () => change(connection, "DELETE"))
      : null,
    kind === null ? null : make("button", connected ? "" : "primary", verb),
  );
  on(controls, "submit", () => {
    if (kind === "oauth") return consent(connection);
    return change(connection, "PUT", { actor, secret: kind === "personal" ? secret.value : null });
  });
  return make("li", "", make("div", "bar", make("h3", "", exact(name)), state), whose, controls);
}

/** @param {Which} which */
async function consent({ name, actor }) {
  try {
    const begun = await request("POST", `${routeOf(name)}/authorization${forActor(actor)}`);
    const url = new URL((await begun.json()).url);
    kept.set("consent", { name, actor, address: location.hash });
    if (["http:", "https:"].includes(url.protocol)) location.assign(url);
  } catch (error) {
    byId("connection-news").textContent = explain(error);
  }
}

/** @param {Which} which @param {"PUT" | "DELETE"} method @param {object} [proof] */
async function change(which, method, proof) {
  const route = routeOf(which.name) + (proof ? "" : forActor(which.actor));
  const done = () => `${proof ? "Connected" : "Removed"} ${which.name}.`;
  await showConnections(
    which,
    await request(method, route, undefined, JSON.stringify(proof)).then(done, explain),
  );
}

/** @param {string} name */
function routeOf(name) {
  return `connections/${encodeURIComponent(name)}`;
}

on(byId("to-connections"), "click", () => showConnections());
on(byId("close-connections"), "click", () => dialog.close());
