// The conversations at one agent, from whichever door, or those that her search finds.

/** @import { Conversation, Page } from "./api.js" */
import { call } from "./api.js";
import { byId, make, showList, typed, who } from "./dom.js";
import { here, linkTo } from "./place.js";
import { when } from "./words.js";

const list = byId("conversation-list");
const search = typed("search", HTMLInputElement);

export class Conversations {
  /** @type {Page} */
  #known = { conversations: [], next: null };
  /** @type {Page | null} */
  #found = null;
  #hasOlder = false;
  #updatedFrom = "";
  #loading = new AbortController();

  /** @param {string} agent */
  constructor(agent) {
    this.agent = agent;
    search.value = "";
  }

  /** Takes the latest page, and keeps what she has loaded from before it. @param {Page} latest */
  update(latest) {
    // With thousands loaded, even finding that no row has changed takes a few frames.
    const from = JSON.stringify([latest, here().conversation]);
    if (from === this.#updatedFrom) return;
    this.#updatedFrom = from;
    this.#hasOlder &&= latest.next !== null;
    const edge = latest.conversations.at(-1)?.at ?? "";
    const older = this.#known.conversations.filter(({ at }) => at <= edge);
    this.#known = this.#hasOlder
      ? joined(latest, { ...this.#known, conversations: older })
      : latest;
    this.#show();
  }

  async search() {
    this.close();
    this.#found = search.value.trim() ? await this.#load(null) : null;
    this.#show();
  }

  async loadOlder() {
    const page = await this.#load((this.#found ?? this.#known).next);
    if (this.#found) this.#found = joined(this.#found, page);
    else [this.#known, this.#hasOlder] = [joined(this.#known, page), true];
    this.#show();
  }

  /** The server's latest page may not have it. @param {string} id @param {string | null} title None, if it is deleted. */
  change(id, title) {
    for (const page of [this.#known, this.#found ?? this.#known]) {
      page.conversations = page.conversations.flatMap((it) =>
        it.id !== id ? it : title === null ? [] : { ...it, title },
      );
    }
    this.#show();
  }

  close() {
    this.#loading.abort();
    this.#loading = new AbortController();
  }

  /** @param {string | null} after */
  #load(after) {
    return call(
      "list",
      { agent: this.agent, after, search: search.value.trim() },
      this.#loading.signal,
    );
  }

  #show() {
    const [{ conversations, next }, { agent }, open] = [
      this.#found ?? this.#known,
      this,
      here().conversation,
    ];
    // The list is one stop for Tab, and the arrow keys move within it.
    const stop = conversations.find(({ id }) => id === open) ?? conversations[0];
    const items = conversations.map((it) => ({
      ...it,
      agent,
      isOpen: it.id === open,
      isStop: it === stop,
    }));
    list.dataset.empty = this.#found ? "No title has those words." : "None yet.";
    showList(list, items, row, byId("conversations-title"));
    byId("older").hidden = next === null;
  }
}

/** @param {Page} newer @param {Page} older @returns {Page} */
function joined(newer, older) {
  const ids = new Set(newer.conversations.map(({ id }) => id));
  return {
    conversations: [
      ...newer.conversations,
      ...older.conversations.filter(({ id }) => !ids.has(id)),
    ],
    next: older.next,
  };
}

/** @param {Conversation & {agent: string, isOpen: boolean, isStop: boolean}} conversation */
function row({ id, title, actor, at, agent, isOpen, isStop }) {
  const link = linkTo({ agent, conversation: id }, title ?? "Untitled");
  if (isOpen) link.ariaCurrent = "true";
  if (!isStop) link.tabIndex = -1;
  return make("li", "", link, make("span", "meta", actor === null ? when(at) : who(actor)));
}

byId("conversations").addEventListener("keydown", (event) => {
  const current = event.target instanceof Element ? event.target.closest("li") : null;
  const isInSearch = event.target === search;
  if (!["ArrowDown", "ArrowUp"].includes(event.key) || !(current || isInSearch)) return;
  event.preventDefault();
  const below = isInSearch ? list.firstElementChild : current?.nextElementSibling;
  const next = event.key === "ArrowDown" ? below : current?.previousElementSibling;
  (next?.querySelector("a") ?? (event.key === "ArrowUp" ? search : byId("older"))).focus();
});
