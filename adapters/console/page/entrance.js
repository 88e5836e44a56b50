// Signing in and out, with a token or at the company's issuer.

/** @import { Person } from "./api.js" */
import { forgetToken, hasToken, keepToken, request } from "./api.js";
import { byId, typed } from "./dom.js";

/** Why a sign-in at the issuer came back without one. */
const REFUSALS = new Map([
  ["expired", "That sign-in took too long, or began in another browser. Try again."],
  ["issuer", "Your identity provider did not sign you in."],
  ["suspended", "This account is suspended."],
  ["token", "This server does not take the token that you were given. Its log says why."],
  ["unavailable", "Signing in is not possible just now. Try again shortly."],
]);

/** Servers under different prefixes of one origin share a storage. */
const KEPT = `partywall kept ${location.pathname} `;

/** What the tab keeps for her across a reload or a visit to the issuer. It goes when she does. */
export const kept = {
  /** What does not fit in the storage lasts until a reload. @type {Map<string, string>} */
  overflow: new Map(),
  /** @param {string} name */
  get(name) {
    return JSON.parse(this.overflow.get(name) ?? sessionStorage.getItem(KEPT + name) ?? "null");
  },
  /** @param {string} name @param {unknown} value */
  set(name, value) {
    this.overflow.delete(name);
    sessionStorage.removeItem(KEPT + name);
    try {
      if (value !== undefined) sessionStorage.setItem(KEPT + name, JSON.stringify(value));
    } catch {
      this.overflow.set(name, JSON.stringify(value));
    }
  },
  clear() {
    for (const key of Object.keys(sessionStorage))
      if (key.startsWith(KEPT)) sessionStorage.removeItem(key);
  },
};

const tokenUse = document.documentElement.dataset.token;
const isAtIssuer = tokenUse === "from-issuer";
const token = typed("token", HTMLInputElement);
export const otherTabs = new BroadcastChannel(`partywall ${location.pathname}`);

const refusal = REFUSALS.get(new URLSearchParams(location.search).get("refused") ?? "");
if (location.search) history.replaceState(null, "", location.pathname + location.hash);

/** Whether there is nothing to try until she acts. */
export function mustAskFirst() {
  return refusal !== undefined || (tokenUse === "needed" && !hasToken());
}

/**
 * If she was in, her conversations are hidden, and she can finish her sentence.
 * @param {string} [why]
 */
export function askToSignIn(why = refusal ?? "") {
  const wasIn = !byId("console").hidden;
  document.body.classList.toggle("lapsed", wasIn);
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  byId("entrance").hidden = false;
  byId("token-field").hidden = tokenUse === "unused" || isAtIssuer;
  const isSignedOut = isAtIssuer && why === "A credential is required.";
  byId("refusal").textContent = isSignedOut ? (wasIn ? "Your sign-in has ended." : "") : why;
  if (!wasIn) token.focus();
}

/** @returns {boolean} Whether to try again from this page. */
export function signIn() {
  if (isAtIssuer) {
    if (location.hash) kept.set("address", location.hash);
    location.assign("sign-in");
    return false;
  }
  if (token.value) keepToken(token.value);
  token.value = "";
  return true;
}

/** @param {Person} you @returns {boolean} Whether the tab was hers, or nobody's, before. */
export function arrive(you) {
  const [before, address] = [kept.get("person"), kept.get("address")];
  const isHers = before === null || JSON.stringify(before) === JSON.stringify(you);
  if (!isHers) kept.clear();
  kept.set("person", you);
  kept.set("address", undefined);
  if (isHers && address) history.replaceState(null, "", location.pathname + address);
  byId("sign-out").hidden = !(isAtIssuer || hasToken());
  byId("entrance").hidden = true;
  document.body.classList.remove("lapsed");
  return isHers;
}

export async function signOut() {
  if (isAtIssuer) await request("POST", "sign-out");
  otherTabs.postMessage("signed out");
  leave();
}

function leave() {
  forgetToken();
  kept.clear();
  startOver();
}

/** Nothing of one person's stays on the page for the next. */
export function startOver() {
  byId("console").hidden = true;
  history.replaceState(null, "", location.pathname);
  location.reload();
}

otherTabs.addEventListener("message", ({ data }) => data === "signed out" && leave());
// A page that Back brings out of the browser's cache has not heard what happened meanwhile.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
