// Signs in, keeps the overview coming, and hands it and her actions to the panes.

/** @import { Overview } from "./api.js" */
import { call, forgetToken, Refusal, request, stream } from "./api.js";
import { showApprovals } from "./approvals.js";
import { Chat } from "./chat.js";
import { Conversations } from "./conversations.js";
import { byId, complain, exact, typed } from "./dom.js";
import { arrive, askToSignIn, mustAskFirst, onSignOut, signIn, signOut } from "./entrance.js";
import { showOperations } from "./operations.js";
import { addressOf, here, showPane } from "./place.js";
import { showTasks } from "./tasks.js";
import { explain } from "./words.js";

const RETRY_SECONDS = 2;

/** A stream that ends after this long has met the end of its token, and not a fault. */
const SOUND_MS = 5000;

const draft = typed("draft", HTMLTextAreaElement);
const picker = typed("agent", HTMLSelectElement);
const confirmation = typed("confirm", HTMLDialogElement);

/** @type {Overview | undefined} */
let overview;
/** @type {Conversations | undefined} */
let conversations;
/** @type {Chat | undefined} */
let chat;
let watching = new AbortController();

async function watch() {
  watching.abort();
  watching = new AbortController();
  const { signal } = watching;
  while (!signal.aborted) {
    let [seconds, why] = [RETRY_SECONDS, ""];
    try {
      const began = performance.now();
      for await (const latest of stream("overview", {}, signal)) take(latest);
      if (performance.now() - began > SOUND_MS) continue;
    } catch (error) {
      if (signal.aborted) return;
      const isRefused = error instanceof Refusal && [401, 403].includes(error.status);
      if (isRefused) forgetToken();
      if (isRefused) confirmation.close();
      if (isRefused || byId("console").hidden) return askToSignIn(explain(error));
      if (error instanceof Refusal) {
        [seconds, why] = [Math.max(seconds, error.waitSeconds), error.message];
      }
    }
    byId("link").textContent = `${why} Reconnecting…`;
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
  }
}

/** @param {Overview} latest */
function take(latest) {
  // Nothing of one person's stays on the page for the next.
  if (overview && JSON.stringify(overview.you) !== JSON.stringify(latest.you)) return startOver();
  overview = latest;
  const isArriving = byId("console").hidden;
  byId("entrance").hidden = true;
  byId("console").hidden = false;
  // What failed while the server was away is no longer news.
  if (byId("link").textContent) byId("trouble").hidden = true;
  byId("link").textContent = "";
  if (isArriving) {
    const { subject, tenant } = latest.you;
    byId("you").replaceChildren(exact(tenant === "default" ? subject : `${subject} · ${tenant}`));
    arrive(latest.you);
    draft.focus();
  }
  const options = latest.agents.map(({ title, key }) => new Option(title, key));
  const shown = [...picker.options];
  if (
    options.length !== shown.length ||
    options.some((it, n) => !it.isEqualNode(shown[n] ?? null))
  ) {
    picker.replaceChildren(...options);
  }
  byId("views").hidden = !latest.operator;
  showApprovals(latest.tasks);
  showTasks(latest.tasks);
  showPlace();
}

function showPlace() {
  if (!overview) return;
  const isOperating = overview.operator && location.hash === "#operations";
  showOperations(isOperating);
  if (isOperating) return;
  const place = here();
  const named = overview.agents.find(({ key }) => key === place.agent);
  const [agent, id] = named ? [named, place.conversation] : [overview.agents[0], null];
  byId("composer").hidden = !agent?.usable;
  byId("no-access").hidden = agent?.usable ?? false;
  byId("no-access").textContent = agent
    ? "You may no longer use this agent. You can still read, export and delete your conversations."
    : "No agent is open to you. Ask whoever runs this server.";
  if (!agent) return;
  picker.value = agent.key;
  if (conversations?.agent !== agent.key) {
    conversations?.close();
    conversations = new Conversations(agent.key);
  }
  if (chat?.agent.key !== agent.key || chat.id !== id) {
    chat?.close();
    chat = new Chat(agent, id);
  }
  conversations.update(agent.latest);
  chat.update(overview.tasks);
}

function startOver() {
  watching.abort();
  history.replaceState(null, "", location.pathname);
  location.reload();
}

function beginConversation() {
  location.hash = addressOf({ agent: picker.value, conversation: null });
  showPane("chat");
  draft.focus();
}

async function send() {
  const [sender, text] = [chat, draft.value];
  if (!sender || !text.trim() || !(await sender.send(text))) return;
  byId("trouble").hidden = true;
  if (draft.value.startsWith(text)) draft.value = draft.value.slice(text.length);
  if (sender !== chat) return;
  history.replaceState(null, "", addressOf({ agent: sender.agent.key, conversation: sender.id }));
  showPlace();
}

async function erase() {
  confirmation.close();
  if (!chat?.id) return;
  const { agent, id } = chat;
  beginConversation();
  await call("delete", { agent: agent.key, conversation: id });
  conversations?.remove(id);
}

async function download() {
  if (!chat?.id) return;
  const query = { format: "markdown", agent: chat.agent.key, conversation: chat.id };
  const file = await (await request("GET", `export?${new URLSearchParams(query)}`)).blob();
  const link = document.createElement("a");
  [link.href, link.download] = [URL.createObjectURL(file), "conversation.md"];
  link.click();
  URL.revokeObjectURL(link.href);
}

/** @param {string} id @param {string} type @param {() => unknown} handle */
function on(id, type, handle) {
  byId(id).addEventListener(type, async (event) => {
    event.preventDefault();
    try {
      await handle();
    } catch (error) {
      complain(error);
    }
  });
}

on("sign-in", "submit", () => signIn(overview?.you) && watch());
on("sign-out", "click", () => signOut().then(startOver));
onSignOut(startOver);
on("export", "click", download);
on("agent", "change", () => {
  location.hash = addressOf({ agent: picker.value, conversation: null });
});
on("new", "click", beginConversation);
on("older", "click", () => conversations?.loadOlder());
on("earlier", "click", () => chat?.loadEarlier());
on("composer", "submit", send);
on("stop", "click", () => chat?.stop());
on("delete", "click", () => confirmation.showModal());
on("keep", "click", () => confirmation.close());
on("erase", "click", erase);
on("dismiss", "click", () => byId("trouble").toggleAttribute("hidden", true));

draft.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  draft.form?.requestSubmit();
});
for (const button of byId("panes").querySelectorAll("button")) {
  button.addEventListener("click", () => showPane(button.dataset.pane ?? "chat"));
}
addEventListener("hashchange", showPlace);
// A browser has few connections to one server, so a tab that is out of sight gives its own up.
document.addEventListener("visibilitychange", () => {
  if (byId("console").hidden) return;
  if (document.hidden) watching.abort();
  else watch();
});

if (mustAskFirst()) askToSignIn();
else watch();
