// Hands the overview, and what she does, to the parts of the page.

/** @import { Overview } from "./api.js" */
import { call, request } from "./api.js";
import { showApprovals } from "./approvals.js";
import { save } from "./attachments.js";
import { Chat } from "./chat.js";
import { moveDraft, sendDraft, showDraft } from "./composer.js";
import { followLink } from "./connections.js";
import { Conversations } from "./conversations.js";
import { byId, calm, complain, confirm, exact, on, typed } from "./dom.js";
import { arrive, askToSignIn, mustAskFirst, signIn, signOut, startOver } from "./entrance.js";
import { showFolder } from "./files.js";
import { watch } from "./link.js";
import { showOperations } from "./operations.js";
import { addressOf, here, showDrawer } from "./place.js";
import { showTasks } from "./tasks.js";

const SEARCH_MS = 150;

const picker = typed("agent", HTMLSelectElement);

/** @type {Overview | undefined} */
let overview;
/** @type {Conversations | undefined} */
let conversations;
/** @type {Chat | undefined} */
let chat;
/** @type {number | undefined} */
let searching;

/** @param {Overview} latest */
function take(latest) {
  const isArriving = overview === undefined;
  if (!arrive(latest.you) && !isArriving) return startOver();
  overview = latest;
  byId("console").hidden = false;
  const { subject, tenant } = latest.you;
  byId("you").replaceChildren(exact(tenant === "default" ? subject : `${subject} · ${tenant}`));
  byId("initial").textContent = [...subject][0] ?? "";
  const options = latest.agents.map(({ title, key }) => new Option(title, key));
  const shown = [...picker.options];
  if (
    options.length !== shown.length ||
    options.some((it, n) => !it.isEqualNode(shown[n] ?? null))
  ) {
    picker.replaceChildren(...options);
  }
  byId("to-operations").hidden = !latest.operator;
  byId("to-connections").hidden = !latest.hasConnections;
  showApprovals(latest.tasks);
  showTasks(latest.tasks);
  showPlace();
  if (isArriving) byId("draft").focus();
}

function showPlace() {
  if (!overview) return;
  followLink(overview.you).catch(complain);
  const { agents, tasks, operator, defaultAgent } = overview;
  const isOperating = operator && location.hash === "#operations";
  showOperations(isOperating);
  const place = isOperating && chat ? { agent: chat.agent.key, conversation: chat.id } : here();
  const named = agents.find(({ key }) => key === place.agent);
  const agent = named ?? agents.find(({ key }) => key === defaultAgent) ?? agents[0];
  const id = named ? place.conversation : null;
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
    calm();
    chat = new Chat(agent, id, showPlace);
    showDraft({ agent: agent.key, conversation: id });
  }
  chat.agent = agent;
  conversations.update(agent.latest);
  chat.update(tasks, agent.latest);
  const work = tasks.filter((task) => task.agent === agent.key).map(({ id, stage }) => id + stage);
  showFolder(agent.hasFolder ? { agent: agent.key, actor: chat.actor } : null, work.join());
}

function beginConversation() {
  location.hash = addressOf({ agent: picker.value, conversation: null });
  showPlace();
  showDrawer("");
  byId("draft").focus();
}

/** Leaves a conversation that is gone, with what she has written in it. */
function goOn() {
  if (chat)
    moveDraft(
      { agent: chat.agent.key, conversation: chat.id },
      { agent: chat.agent.key, conversation: null },
    );
  beginConversation();
}

async function send() {
  if (!byId("gone").hidden) goOn();
  const sender = chat;
  if (!sender || sender.isReplying || !byId("entrance").hidden) return;
  const sent = await sendDraft();
  if (!sent) return;
  calm();
  sender.take(sent);
  if (sender !== chat) return;
  history.replaceState(null, "", addressOf({ agent: sender.agent.key, conversation: sender.id }));
  showPlace();
}

async function rename() {
  const open = chat;
  const title = await confirm({
    title: "Rename this conversation",
    value: open?.title,
    verb: "Rename",
  });
  if (!open?.id || title === null) return;
  await open.rename(title);
  conversations?.change(open.id, title);
}

async function erase() {
  const open = chat;
  const text = "Its messages are erased and its tasks stop. This cannot be undone.";
  if (
    !open?.id ||
    (await confirm({ title: "Delete this conversation?", text, verb: "Delete" })) === null
  )
    return;
  await call("delete", { agent: open.agent.key, conversation: open.id });
  if (open === chat) goOn();
  conversations?.change(open.id, null);
}

async function download() {
  if (!chat?.id) return;
  const query = { format: "markdown", agent: chat.agent.key, conversation: chat.id };
  save(
    await (await request("GET", `export?${new URLSearchParams(query)}`)).blob(),
    "conversation.md",
  );
}

function search() {
  clearTimeout(searching);
  searching = setTimeout(() => conversations?.search().catch(complain), SEARCH_MS);
}

/** @type {[string, string, () => unknown][]} */
const handlers = [
  ["sign-in", "submit", () => signIn() && watch(take)],
  ["sign-out", "click", signOut],
  [
    "agent",
    "change",
    () => location.assign(addressOf({ agent: picker.value, conversation: null })),
  ],
  ["new", "click", beginConversation],
  ["search", "input", search],
  ["older", "click", () => conversations?.loadOlder()],
  ["earlier", "click", () => chat?.loadEarlier()],
  ["go-on", "click", goOn],
  ["composer", "submit", send],
  ["stop", "click", () => chat?.stop()],
  ["rename", "click", rename],
  ["export", "click", download],
  ["delete", "click", erase],
];
for (const [id, type, handle] of handlers) on(byId(id), type, handle);

byId("to-operations").addEventListener("click", () => showDrawer(""));
addEventListener("hashchange", showPlace);
addEventListener("keydown", (event) => {
  const keys =
    (event.ctrlKey || event.metaKey) &&
    `${event.shiftKey ? "shift " : ""}${event.key.toLowerCase()}`;
  if (!overview || (keys !== "k" && keys !== "shift o")) return;
  event.preventDefault();
  if (keys === "shift o") return beginConversation();
  if (!byId("search").checkVisibility()) showDrawer("conversations");
  typed("search", HTMLInputElement).focus();
});

if (mustAskFirst()) askToSignIn();
else watch(take);
