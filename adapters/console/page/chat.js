// The open conversation. Her own turn streams; any other is read again when its task changes.

/** @import { Agent, Conversation, Page, Sent, Task, Turn } from "./api.js" */
import { call, Refusal, stream } from "./api.js";
import { byId, complain, make, settle, typed, who } from "./dom.js";
import { open, picture } from "./files.js";
import { goToEnd, keepingPlace } from "./scrolling.js";
import { TurnView } from "./turn.js";
import { isRunning } from "./words.js";

const RETRY_MS = 2000;

export class Chat {
  /** @type {Conversation | null} */
  #about = null;
  /** @type {Map<number, TurnView>} */
  #turns = new Map();
  /** This conversation's, as the overview last had them. @type {Task[]} */
  #tasks = [];
  /** The revision of each task that has been shown. @type {Map<string, number>} */
  #shown = new Map();
  /** An overview can be stale, so one that it names is not known to run at first. @type {{id: string, turn: number, runs: boolean} | null} */
  #followed = null;
  /** Reads go one at a time, so that an older answer never replaces a newer. */
  #reading = Promise.resolve();
  #hasAskedForLatest = false;
  #isGone = false;
  #closed = new AbortController();

  #catchUp;

  /**
   * @param {Agent} agent @param {string | null} id None, until her first message begins it.
   * @param {() => void} catchUp Has `update` called with the latest overview.
   */
  constructor(agent, id, catchUp) {
    this.#catchUp = catchUp;
    this.agent = agent;
    this.id = id;
    byId("turns").replaceChildren();
    goToEnd();
    byId("earlier").hidden = true;
    byId("welcome-title").textContent = agent.title;
    byId("welcome-text").textContent = agent.description ?? "Send a message to begin.";
    typed("draft", HTMLTextAreaElement).placeholder = `Message ${agent.title}`;
    this.#showFrame();
  }

  /** Whose work folder it uses. */
  get actor() {
    return this.#about?.actor ?? null;
  }

  get title() {
    return this.#about?.title ?? "";
  }

  get isReplying() {
    return this.#followed?.runs === true;
  }

  /** @param {Task[]} tasks At every agent. @param {Page} latest At this one. */
  update(tasks, latest) {
    this.#tasks = tasks
      .filter((task) => task.agent === this.agent.key && task.conversation === this.id)
      .sort((one, other) => one.turn - other.turn);
    const changed = this.#tasks.filter(
      (task) => task.id !== this.#followed?.id && this.#shown.get(task.id) !== task.revision,
    );
    const hers = changed.find((task) => task.actor === null && isRunning(task.stage));
    if (hers && !this.#followed) this.#follow(hers.id, hers.turn, false);
    for (const task of changed) this.#shown.set(task.id, task.revision);
    const first = changed.find((task) => task.id !== this.#followed?.id)?.turn;
    const listed = latest.conversations.find(({ id }) => id === this.id);
    // It would be on that page, unless it has been deleted.
    const edge = latest.next === null ? "" : (latest.conversations.at(-1)?.at ?? "");
    const isMissed = !listed && this.#about !== null && this.#about.at >= edge;
    this.#about = listed ?? this.#about;
    if (this.id !== null && (isMissed || !this.#hasAskedForLatest)) this.#read({});
    else if (first !== undefined) this.#read({ first });
    this.#showFrame();
  }

  /** Shows the turn that the server has just taken. @param {Sent} sent */
  take({ conversation, task, turn }) {
    if (this.#closed.signal.aborted) return;
    this.id = conversation;
    if (!this.#followed) this.#follow(task, turn, true);
    goToEnd();
  }

  async stop() {
    if (this.#followed) await call("cancel", { agent: this.agent.key, task: this.#followed.id });
  }

  /** @param {string} title */
  async rename(title) {
    await call("rename", { agent: this.agent.key, conversation: this.id, title });
    if (this.#about) this.#about = { ...this.#about, title };
    if (!this.#closed.signal.aborted) this.#showFrame();
  }

  loadEarlier() {
    this.#read({ last: Math.min(...this.#turns.keys()) - 1 });
  }

  close() {
    this.#closed.abort();
  }

  /** @param {string} id @param {number} turn @param {boolean} runs */
  async #follow(id, turn, runs) {
    const { signal } = this.#closed;
    this.#followed = { id, turn, runs };
    this.#showFrame();
    let [view, isSettled] = [this.#turns.get(turn), false];
    try {
      for await (const news of stream("follow", { agent: this.agent.key, task: id }, signal)) {
        if ("said" in news) view = this.#put(news);
        else view?.show(news);
        isSettled = !isRunning(news.status.stage);
        if (isSettled || this.isReplying) continue;
        this.#followed.runs = true;
        this.#showFrame();
      }
    } catch (error) {
      if (error instanceof Refusal && ![401, 404].includes(error.status)) complain(error);
    }
    if (signal.aborted) return;
    this.#followed = null;
    this.#showFrame();
    if (!isSettled) this.#shown.delete(id);
    setTimeout(() => signal.aborted || this.#catchUp(), isSettled ? 0 : RETRY_MS);
  }

  /** @param {{first?: number, last?: number}} range */
  #read(range) {
    const read = async () => {
      const params = { agent: this.agent.key, conversation: this.id, ...range };
      const followed = this.#followed?.turn;
      const { conversation, turns, more } = await call("read", params, this.#closed.signal);
      const isOthersFolder = conversation.actor !== this.actor;
      this.#about = conversation;
      if (isOthersFolder) this.#catchUp();
      const others = turns.filter(
        ({ number }) => ![followed, this.#followed?.turn].includes(number),
      );
      const put = () => {
        for (const turn of others) this.#put(turn);
        if (range.first === undefined) byId("earlier").hidden = !more;
      };
      if (range.last === undefined) put();
      else keepingPlace(put);
      this.#showFrame();
      // More happened than a page holds, and what is shown must have no gap.
      const oldest = turns[0]?.number;
      if (more && oldest && range.first !== undefined) this.#read({ ...range, last: oldest - 1 });
    };
    this.#hasAskedForLatest = true;
    this.#reading = this.#reading.then(read).catch((error) => {
      if (this.#closed.signal.aborted) return;
      this.#isGone = error instanceof Refusal && error.status === 404;
      // What may succeed later is read with the next overview.
      this.#hasAskedForLatest = this.#isGone;
      if (this.#isGone) this.#about = null;
      else complain(error);
      this.#showFrame();
    });
  }

  /** A turn outlives its task, and with that the record of who sent it. @param {Turn} turn */
  #speakerOf({ number }) {
    if (this.actor === null) return null;
    const task = this.#tasks.find(({ turn }) => turn === number);
    if (task) return who(task.actor);
    return this.#about?.personSpoke
      ? make("span", "", who(this.actor), " or ", who(null))
      : who(this.actor);
  }

  /** @param {Turn} turn */
  #put(turn) {
    let view = this.#turns.get(turn.number);
    if (!view) {
      const about = { agent: this.agent.key, conversation: this.id, turn: turn.number };
      const folder = () => ({ agent: about.agent, actor: this.actor });
      view = new TurnView(turn, this.agent.title, {
        files: {
          open: (path) => open(folder(), path.split("/")),
          picture: (path) => picture(folder(), path.split("/")),
        },
        retry: async () => this.take(await call("retry", about)),
      });
      const next = Math.min(...[...this.#turns.keys()].filter((number) => number > turn.number));
      byId("turns").insertBefore(view.element, this.#turns.get(next)?.element ?? null);
      this.#turns.set(turn.number, view);
    }
    view.setSpeaker(this.#speakerOf(turn));
    view.show(turn);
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
    byId("gone").hidden = !this.#isGone;
    byId("composer").hidden = !this.agent.usable;
    if (this.#isGone) byId("turns").replaceChildren();
    if (this.#isGone) byId("earlier").hidden = true;
    byId("chat-actions").hidden = about === null;
    const [shown, hidden] = this.isReplying
      ? [byId("stop"), byId("send")]
      : [byId("send"), byId("stop")];
    if (document.activeElement === hidden) byId("draft").focus();
    if (shown.hidden && this.isReplying) settle([shown]);
    [shown.hidden, hidden.hidden] = [false, true];
  }
}
