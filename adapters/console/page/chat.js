// The open conversation. Her own turn streams; any other is read again when its task changes.

/** @import { Agent, Conversation, Task, Turn } from "./api.js" */
import { call, Refusal, stream } from "./api.js";
import { byId, complain, make, typed, who } from "./dom.js";
import { TurnView } from "./turn.js";
import { isRunning } from "./words.js";

/** How near the end she must be for new text to scroll into view. */
const NEAR_END_PX = 80;

export class Chat {
  /** @type {Conversation | null} */
  #about = null;
  /** @type {Map<number, TurnView>} */
  #turns = new Map();
  /** This conversation's, as the overview last had them. @type {Task[]} */
  #tasks = [];
  /** The revision of each task that has been shown. @type {Map<string, number>} */
  #shown = new Map();
  /** @type {{id: string, turn: number} | null} */
  #followed = null;
  /** Reads go one at a time, so that an older answer never replaces a newer. */
  #reading = Promise.resolve();
  #hasAskedForLatest = false;
  #isSending = false;
  #closed = new AbortController();

  /** @param {Agent} agent @param {string | null} id None, until her first message begins it. */
  constructor(agent, id) {
    this.agent = agent;
    this.id = id;
    byId("turns").replaceChildren();
    byId("earlier").hidden = true;
    byId("welcome-title").textContent = agent.title;
    byId("welcome-text").textContent = agent.description ?? "Send a message to begin.";
    typed("draft", HTMLTextAreaElement).placeholder = `Message ${agent.title}`;
    this.#showFrame();
  }

  /** @param {Task[]} tasks At every agent. */
  update(tasks) {
    this.#tasks = tasks
      .filter((task) => task.agent === this.agent.key && task.conversation === this.id)
      .sort((one, other) => one.turn - other.turn);
    const changed = this.#tasks.filter(
      (task) => task.id !== this.#followed?.id && this.#shown.get(task.id) !== task.revision,
    );
    const hers = changed.find((task) => task.actor === null && isRunning(task.stage));
    if (hers && !this.#followed) this.#follow(hers.id, hers.turn);
    for (const task of changed) this.#shown.set(task.id, task.revision);
    const first = changed.find((task) => task.id !== this.#followed?.id)?.turn;
    if (this.id !== null && !this.#hasAskedForLatest) this.#read({});
    else if (first !== undefined) this.#read({ first });
  }

  /** @param {string} text @returns {Promise<boolean>} Whether the server took it. */
  async send(text) {
    if (this.#isSending || this.#followed) return false;
    this.#isSending = true;
    try {
      const message = { agent: this.agent.key, conversation: this.id, text, id: newId() };
      const sent = await call("send", message);
      if (this.#closed.signal.aborted) return true;
      this.id = sent.conversation;
      if (!this.#followed) this.#follow(sent.task, sent.turn);
      byId("scroller").scrollTop = byId("scroller").scrollHeight;
      return true;
    } finally {
      this.#isSending = false;
    }
  }

  async stop() {
    if (this.#followed) await call("cancel", { agent: this.agent.key, task: this.#followed.id });
  }

  loadEarlier() {
    this.#read({ last: Math.min(...this.#turns.keys()) - 1 });
  }

  close() {
    this.#closed.abort();
  }

  /** @param {string} id @param {number} turn */
  async #follow(id, turn) {
    const { signal } = this.#closed;
    this.#followed = { id, turn };
    this.#showFrame();
    let [view, isSettled] = [this.#turns.get(turn), false];
    try {
      for await (const change of stream("follow", { agent: this.agent.key, task: id }, signal)) {
        if ("piece" in change) {
          keepingPlace(() => view?.add(change.piece));
        } else if ("turn" in change) {
          view = keepingPlace(() => this.#put(change.turn, who(null)));
          isSettled = !isRunning(change.turn.status.stage);
        } else {
          keepingPlace(() => view?.setStatus(change.status));
          isSettled = !isRunning(change.status.stage);
        }
      }
    } catch (error) {
      if (error instanceof Refusal) complain(error);
    }
    if (signal.aborted) return;
    this.#followed = null;
    this.#showFrame();
    // A stream that was cut is taken up again with the next overview.
    if (isSettled) this.update(this.#tasks);
    else this.#shown.delete(id);
  }

  /** @param {{first?: number, last?: number}} range */
  #read(range) {
    const read = async () => {
      const params = { agent: this.agent.key, conversation: this.id, ...range };
      const followed = this.#followed?.turn;
      const { conversation, turns, more } = await call("read", params, this.#closed.signal);
      this.#about = conversation;
      const others = turns.filter(
        ({ number }) => ![followed, this.#followed?.turn].includes(number),
      );
      keepingPlace(() => {
        for (const turn of others) this.#put(turn, this.#speakerOf(turn));
        if (range.first === undefined) byId("earlier").hidden = !more;
      }, range.last !== undefined);
      this.#showFrame();
      // More happened than a page holds, and what is shown must have no gap.
      const oldest = turns[0]?.number;
      if (more && oldest && range.first !== undefined) this.#read({ ...range, last: oldest - 1 });
    };
    this.#hasAskedForLatest = true;
    this.#reading = this.#reading.then(read).catch((error) => {
      // What may succeed later is read with the next overview.
      this.#hasAskedForLatest = error instanceof Refusal && error.status === 404;
      complain(error);
    });
  }

  /** A turn outlives its task, and with that the record of who sent it. @param {Turn} turn */
  #speakerOf({ number }) {
    const task = this.#tasks.find(({ turn }) => turn === number);
    if (task) return who(task.actor);
    const actor = this.#about?.actor ?? null;
    const isShared = actor !== null && this.#about?.personSpoke;
    return isShared ? make("span", "", who(actor), " or ", who(null)) : who(actor);
  }

  /** @param {Turn} turn @param {Node} speaker */
  #put(turn, speaker) {
    const view = new TurnView(turn, speaker, this.agent.title);
    const next = Math.min(...[...this.#turns.keys()].filter((number) => number > turn.number));
    this.#turns.get(turn.number)?.element.remove();
    byId("turns").insertBefore(view.element, this.#turns.get(next)?.element ?? null);
    this.#turns.set(turn.number, view);
    return view;
  }

  /** All that surrounds the turns. */
  #showFrame() {
    const [about, isNew] = [this.#about, this.id === null];
    const title = about ? (about.title ?? "Untitled") : "";
    byId("chat-title").textContent = isNew ? "New conversation" : title;
    const origin = about?.actor ? [who(about.actor), " began this, and can read what you add"] : [];
    byId("chat-origin").replaceChildren(...origin);
    byId("welcome").hidden = !isNew;
    byId("delete").hidden = byId("export").hidden = about === null;
    const [shown, hidden] = this.#followed ? ["stop", "send"] : ["send", "stop"];
    if (document.activeElement === byId(hidden)) byId("draft").focus();
    byId(shown).hidden = false;
    byId(hidden).hidden = true;
  }
}

/**
 * Stays at the end if she is there, and leaves her where she is reading if not.
 * @template T @param {() => T} change @param {boolean} [isAbove] Whether it adds above her.
 */
function keepingPlace(change, isAbove = false) {
  const scroller = byId("scroller");
  const below = scroller.scrollHeight - scroller.scrollTop;
  const isAtEnd = below - scroller.clientHeight < NEAR_END_PX;
  const result = change();
  if (isAtEnd || isAbove) scroller.scrollTop = scroller.scrollHeight - (isAtEnd ? 0 : below);
  return result;
}

/** `crypto.randomUUID` is only for secure origins. */
function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
