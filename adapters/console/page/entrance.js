// Signing in and out, with a token or at the company's issuer.

/** @import { Overview } from "./api.js" */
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

/** What a tab keeps while it is away at the issuer. */
const LEFT_KEY = `partywall left ${location.pathname}`;

const tokenUse = document.documentElement.dataset.token;
const isAtIssuer = tokenUse === "from-issuer";
const token = typed("token", HTMLInputElement);
const draft = typed("draft", HTMLTextAreaElement);
const otherTabs = new BroadcastChannel(`partywall ${location.pathname}`);

const refusal = REFUSALS.get(new URLSearchParams(location.search).get("refused") ?? "");
if (location.search) history.replaceState(null, "", location.pathname + location.hash);

/** Whether there is nothing to try until she acts. */
export function mustAskFirst() {
  return refusal !== undefined || (tokenUse === "needed" && !hasToken());
}

/** The rest is only hidden, so that her draft outlasts a token. @param {string} [why] */
export function askToSignIn(why = refusal ?? "") {
  const wasIn = !byId("console").hidden;
  byId("console").hidden = true;
  byId("entrance").hidden = false;
  byId("token-field").hidden = tokenUse === "unused" || isAtIssuer;
  const isSignedOut = isAtIssuer && why === "A credential is required.";
  byId("refusal").textContent = isSignedOut ? (wasIn ? "Your sign-in has ended." : "") : why;
  // Not the button: the next space that she types would press it.
  token.focus();
}

/** @param {Overview["you"] | undefined} you @returns {boolean} Whether to try again from this page. */
export function signIn(you) {
  if (isAtIssuer) {
    if (you || !sessionStorage.getItem(LEFT_KEY)) {
      const left = { you, hash: location.hash, draft: draft.value };
      sessionStorage.setItem(LEFT_KEY, JSON.stringify(left));
    }
    location.assign("sign-in");
    return false;
  }
  if (token.value) keepToken(token.value);
  token.value = "";
  return true;
}

/** Puts back what she had before she went to the issuer. @param {Overview["you"]} you */
export function arrive(you) {
  byId("sign-out").hidden = !(isAtIssuer || hasToken());
  const left = JSON.parse(sessionStorage.getItem(LEFT_KEY) ?? "null");
  sessionStorage.removeItem(LEFT_KEY);
  if (!left || (left.you && JSON.stringify(left.you) !== JSON.stringify(you))) return;
  history.replaceState(null, "", location.pathname + left.hash);
  draft.value = left.draft;
}

export async function signOut() {
  if (isAtIssuer) await request("POST", "sign-out");
  otherTabs.postMessage("signed out");
  forgetToken();
}

/** @param {() => void} leave Called when she signs out in another tab. */
export function onSignOut(leave) {
  otherTabs.addEventListener("message", () => {
    forgetToken();
    leave();
  });
}
