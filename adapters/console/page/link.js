// Keeps the overview coming, and says when it does not.

/** @import { Overview } from "./api.js" */
import { forgetToken, Refusal, stream } from "./api.js";
import { byId, calm } from "./dom.js";
import { askToSignIn, otherTabs } from "./entrance.js";
import { explain } from "./words.js";

const RETRY_SECONDS = 2;
const POLL_SECONDS = 5;

/** A stream that ends after this long has met the end of its token, and not a fault. */
const SOUND_MS = 5000;

let watching = new AbortController();
/** @type {(overview: Overview) => void} */
let take = () => {};

/** @param {(overview: Overview) => void} taker */
export function watch(taker) {
  take = taker;
  otherTabs.postMessage("watching");
  follow(false);
}

/** @param {boolean} polls Whether to hang up after each overview. */
async function follow(polls) {
  watching.abort();
  watching = new AbortController();
  const { signal } = watching;
  while (!signal.aborted) {
    let seconds = polls ? POLL_SECONDS : RETRY_SECONDS;
    try {
      const began = performance.now();
      for await (const latest of stream("overview", {}, signal)) {
        showTrouble("");
        take(latest);
        if (polls) break;
      }
      if (performance.now() - began > SOUND_MS) continue;
    } catch (error) {
      if (signal.aborted) return;
      const isRefused = error instanceof Refusal && [401, 403].includes(error.status);
      if (isRefused) forgetToken();
      if (isRefused || byId("console").hidden) return askToSignIn(explain(error));
      if (error instanceof Refusal) seconds = Math.max(seconds, error.waitSeconds);
      showTrouble(
        `${error instanceof Refusal ? error.message : "The server is not answering."} Reconnecting…`,
      );
    }
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
  }
}

/** @param {string} words */
function showTrouble(words) {
  // What failed while the server was away is no longer news.
  if (!words && byId("link").textContent) calm();
  byId("link").textContent = words;
  document.body.classList.toggle("unanswered", words !== "");
}

function isSignedIn() {
  return !byId("console").hidden && byId("entrance").hidden;
}

// A browser has few connections to one server, so of the tabs out of sight only the latest keeps its own.
otherTabs.addEventListener("message", ({ data }) => {
  if (data === "watching" && document.hidden && isSignedIn()) follow(true);
});
document.addEventListener(
  "visibilitychange",
  () => !document.hidden && isSignedIn() && watch(take),
);
