// The server's calls, and the token that goes with them. `src/render.rs` writes these shapes.

/**
 * @typedef {"submitted" | "working" | "input-required" | "auth-required" | "completed" | "failed"
 *   | "canceled" | "rejected"} Stage
 * @typedef {{stage: Stage, headline: string | null, note: string | null}} Status
 * @typedef {"waiting" | "running" | "done" | "failed" | "rejected" | "cancelled" | "expired"
 *   | "unreported"} CallState
 * @typedef {{id: string, title: string, state: CallState, command: string | null,
 *   diffs: {path: string | null, lines: string}[], fields: [string, string][],
 *   isExplained: boolean, note: string, result: string | null}} ToolCall
 * @typedef {{name: string, type?: string | null, base64?: string, text?: string, url?: string}} Attachment
 * @typedef {string | 0 | [string, (string | number)?]} Step
 * @typedef {{at: number} & ({from: number, blocks: Step[][], files?: Attachment[]} | {call: ToolCall}
 *   | {thought: string} | {plan: {text: string, progress: string}[]})} Piece
 * @typedef {{number: number, pieces: Piece[], status: Status}} Changes
 * @typedef {Changes & {said: string, files: Attachment[]}} Turn
 * @typedef {{id: string, title: string | null, actor: string | null, personSpoke: boolean,
 *   at: string}} Conversation
 * @typedef {{conversations: Conversation[], next: string | null}} Page
 * @typedef {{key: string, title: string, description: string | null, usable: boolean,
 *   hasFolder: boolean, latest: Page}} Agent
 * @typedef {{id: string, label: string, approves: boolean, always: boolean}} Choice
 * @typedef {{id: string, expires: string, wants: {call: ToolCall, choices: Choice[]}
 *   | {question: string, schema: unknown} | {connection: string, actor: string | null}}} Approval
 * @typedef {{id: string, agent: string, conversation: string, turn: number, actor: string | null,
 *   request: string, stage: Stage, approval: Approval | null, at: string,
 *   revision: number}} Task
 * @typedef {{tenant: string, subject: string}} Person
 * @typedef {{you: Person, operator: boolean, hasConnections: boolean, defaultAgent: string | null,
 *   agents: Agent[], tasks: Task[]}} Overview
 * @typedef {{task: string, conversation: string, turn: number}} Sent
 */

/**
 * What each call answers, or sends again and again if it is a stream.
 * @typedef {object} Answers
 * @property {Overview} overview
 * @property {Turn | Changes} follow
 * @property {Page} list
 * @property {{conversation: Conversation, turns: Turn[], more: boolean}} read
 * @property {Sent} send
 * @property {Sent} retry
 * @property {Status} cancel
 * @property {object} decide
 * @property {object} rename
 * @property {object} delete
 */

/** The server gives a sign of life every 5 s. */
const SILENCE_MS = 12_000;
/** Time for the largest message over a slow line. */
const CALL_MS = 90_000;

/** Servers under different prefixes of one origin share a storage. */
const TOKEN_KEY = `partywall token ${location.pathname}`;

/** The server answered, and said no. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message @param {number} waitSeconds */
  constructor(status, message, waitSeconds) {
    super(message);
    this.status = status;
    this.waitSeconds = waitSeconds;
  }
}

export function hasToken() {
  return sessionStorage.getItem(TOKEN_KEY) !== null;
}

/** Keeps a token for as long as the tab is open. @param {string} pasted */
export function keepToken(pasted) {
  // A header's characters stand for bytes.
  const bytes = new TextEncoder().encode(pasted.trim().replace(/^bearer\s+/i, ""));
  sessionStorage.setItem(
    TOKEN_KEY,
    Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""),
  );
}

export function forgetToken() {
  sessionStorage.removeItem(TOKEN_KEY);
}

/**
 * @template {keyof Answers} Name
 * @param {Name} name @param {object} params @param {AbortSignal} [signal]
 * @returns {Promise<Answers[Name]>}
 */
export async function call(name, params, signal) {
  const signals = [AbortSignal.timeout(CALL_MS), ...(signal ? [signal] : [])];
  return (await post(name, params, AbortSignal.any(signals))).json();
}

/**
 * @template {"overview" | "follow"} Name
 * @param {Name} name @param {object} params @param {AbortSignal} signal
 * @returns {AsyncGenerator<Answers[Name]>}
 */
export async function* stream(name, params, signal) {
  const own = new AbortController();
  const giveUp = () => own.abort(new Error("The server has stopped answering."));
  let watchdog = setTimeout(giveUp, SILENCE_MS);
  try {
    const { body } = await post(name, params, AbortSignal.any([signal, own.signal]));
    if (!body) return;
    const reader = body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      clearTimeout(watchdog);
      watchdog = setTimeout(giveUp, SILENCE_MS);
      const lines = read.value.split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop() ?? "";
      for (const line of lines.filter((line) => line.startsWith("data:"))) {
        signal.throwIfAborted();
        yield JSON.parse(line.slice("data:".length));
      }
    }
  } finally {
    clearTimeout(watchdog);
    own.abort();
  }
}

/** @param {string} name @param {object} params @param {AbortSignal} [signal] */
function post(name, params, signal) {
  return request("POST", `console/calls/${name}`, signal, JSON.stringify(params));
}

/** @param {string} method @param {string} path @param {AbortSignal} [signal] @param {BodyInit} [body] */
export async function request(method, path, signal, body) {
  // Her sign-in's cookie counts only beside the second.
  const headers = new Headers({ "Content-Type": "application/json", "X-Partywall-Console": "1" });
  const token = sessionStorage.getItem(TOKEN_KEY);
  if (token !== null) headers.set("Authorization", `Bearer ${token}`);
  const response = await fetch(path, { method, headers, body, signal });
  if (response.ok) return response;
  // A proxy's own error page is not JSON.
  const answer = await response.json().catch(() => null);
  const message = answer?.detail ?? `The server answered ${response.status}.`;
  throw new Refusal(response.status, message, Number(response.headers.get("Retry-After")) || 0);
}

/** The query that names one of her actors, or nobody. @param {string | null} actor */
export function forActor(actor) {
  return actor === null ? "" : `?${new URLSearchParams({ actor })}`;
}
