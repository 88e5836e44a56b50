// One message and the agent's work on it. A change redraws only its own piece.

/** @import { CallState, Changes, Piece, Status, ToolCall, Turn } from "./api.js" */
/** @import { Files } from "./markdown.js" */
import { attachment } from "./attachments.js";
import { box, describe } from "./call.js";
import { action, exact, make } from "./dom.js";
import { showBlocks } from "./markdown.js";
import { isRunning, STAGES } from "./words.js";

/** @typedef {{files: Files, retry: () => Promise<unknown>}} Deeds */

/** @type {Partial<Record<CallState, string>>} */
const STATES = { unreported: "no result" };

export class TurnView {
  #speaker = make("p", "meta");
  #said = make("div", "said", this.#speaker);
  #reply = make("div", "reply");
  #status = make("div", "ending");
  /** Each piece, with what it was last drawn from. @type {Map<number, {element: HTMLElement, from: string}>} */
  #pieces = new Map();
  #statusFrom = "";
  #deeds;

  /** @param {Turn} turn @param {string} agent @param {Deeds} deeds */
  constructor({ said, files }, agent, deeds) {
    this.#deeds = deeds;
    if (files.length) this.#said.append(make("div", "files", ...files.map(attachment)));
    if (said) this.#said.append(make("p", "prose", said));
    const answer = make("div", "answer", make("p", "meta", agent), this.#reply, this.#status);
    this.element = make("article", "turn", this.#said, answer);
  }

  /** @param {Node | null} speaker Nobody, if she said it in a conversation of her own. */
  setSpeaker(speaker) {
    this.#speaker.replaceChildren(speaker ?? "");
  }

  /** @param {Turn | Changes} news */
  show(news) {
    if ("said" in news) {
      const standing = new Set(news.pieces.map(({ at }) => at));
      for (const [at, { element }] of this.#pieces) {
        if (!standing.has(at) && this.#pieces.delete(at)) element.remove();
      }
    }
    for (const piece of news.pieces) this.#showPiece(piece);
    this.#showStatus(news.status);
  }

  /** @param {Piece} piece */
  #showPiece(piece) {
    const kind = ["call", "thought", "plan", "files"].find((key) => key in piece) ?? "text";
    let shown = this.#pieces.get(piece.at);
    if (shown?.element.dataset.kind !== kind) {
      const element = make(kind === "call" || kind === "thought" ? "details" : "div", "piece");
      element.dataset.kind = kind;
      if (shown) shown.element.replaceWith(element);
      else this.#reply.append(element);
      shown = { element, from: "" };
      this.#pieces.set(piece.at, shown);
    }
    const from = JSON.stringify(piece);
    if (from !== shown.from) this.#draw(shown.element, piece);
    shown.from = from;
  }

  /** @param {HTMLElement} element @param {Piece} piece */
  #draw(element, piece) {
    if ("call" in piece) fold(element, summary(piece.call), facts(piece.call));
    else if ("thought" in piece) fold(element, ["Reasoning"], [make("p", "prose", piece.thought)]);
    else if ("plan" in piece) {
      const steps = piece.plan.map(({ text, progress }) => make("li", progress, text));
      element.replaceChildren(make("ol", "plan", ...steps));
    } else {
      if (!element.firstChild) element.append(make("div", "markdown"), make("div", "files"));
      const [text, files] = [element.firstElementChild, element.lastElementChild];
      if (text instanceof HTMLElement)
        showBlocks(text, piece.from, piece.blocks, this.#deeds.files);
      files?.replaceChildren(...(piece.files ?? []).map(attachment));
    }
  }

  /** @param {Status} status */
  #showStatus(status) {
    if (this.#statusFrom === JSON.stringify(status)) return;
    this.#statusFrom = JSON.stringify(status);
    const { stage, headline, note } = status;
    this.#status.className = `ending ${stage}`;
    this.#status.replaceChildren(
      stage === "completed"
        ? ""
        : make("p", `stage ${stage}`, make("span", "", headline ?? STAGES[stage])),
      note ? make("p", "meta", note) : "",
      stage === "failed" ? action("Retry", "retry", this.#deeds.retry) : "",
    );
    // A screen reader waits for the whole reply.
    this.element.ariaBusy = String(isRunning(stage));
  }
}

/** Fills a fold, which stays as open and as scrolled as it was. @param {HTMLElement} element @param {(Node | string)[]} label @param {(Node | null)[]} body */
function fold(element, label, body) {
  if (!element.firstChild) element.append(make("summary", ""), box());
  element.firstElementChild?.replaceChildren(...label);
  element.lastElementChild?.replaceChildren(...body.filter((part) => part !== null));
}

/** @param {ToolCall} call */
function summary({ title, state }) {
  return [
    make("span", "title", exact(title)),
    " ",
    make("span", `stage ${state}`, STATES[state] ?? state),
  ];
}

/** @param {ToolCall} call */
function facts(call) {
  return [...describe(call), call.result === null ? null : make("pre", "result", call.result)];
}
