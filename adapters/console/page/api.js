// The server's calls, and the token that goes with them. `src/render.rs` writes these shapes.

/**
 * @typedef {"submitted" | "working" | "input-required" | "completed" | "failed" | "canceled"
 *   | "rejected"} Stage
 * @typedef {{stage: Stage, note: string | null}} Status
 * @typedef {{id: string, title: string, progress: "pending" | "running" | "done" | "failed",
 *   arguments: string | null, details: string | null, result: string | null}} ToolCall
 * @typedef {{id: string, name: string | null, text: string, append: boolean}} Artifact
 * @typedef {{text: string} | {call: ToolCall} | {artifact: Artifact}} Piece
 * @typedef {{number: number, said: string, pieces: Piece[], status: Status}} Turn
 * @typedef {{id: string, title: string | null, actor: string | null, personSpoke: boolean,
 *   at: string}} Conversation
 * @typedef {{conversations: Conversation[], next: string | null}} Page
 * @typedef {{key: string, title: string, description: string | null, usable: boolean,
 *   latest: Page}} Agent
 * @typedef {{id: string, call: ToolCall, expires: string}} Approval
 * @typedef {{id: string, agent: string, conversation: string, turn: number, actor: string | null,
 *   request: string, stage: Stage, approval: Approval | null, at: string, revision: number}} Task
 * @typedef {{you: {tenant: string, subject: string}, operator: boolean, agents: Agent[],
 *   tasks: Task[]}} Overview
 */

/**
 * What each call answers, or sends again and again if it is a stream.
 * @typedef {object} Answers
 * @property {Overview} overview
 * @property {{turn: Turn} | {piece: Piece} | {status: Status}} follow
 * @property {Page} list
 * @property {{conversation: Conversation, turns: Turn[], more: boolean}} read
 * @property {{task: string, conversation: string, turn: number}} send
 * @property {Status} cancel
 * @property {object} decide
 * @property {object} delete
 */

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
  return (await post(name, params, signal)).json();
}

/**
 * @template {"overview" | "follow"} Name
 * @param {Name} name @param {object} params @param {AbortSignal} signal
 * @returns {AsyncGenerator<Answers[Name]>}
 */
export async function* stream(name, params, signal) {
  const { body } = await post(name, params, signal);
  if (!body) return;
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = read.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines.filter((line) => line.startsWith("data:"))) {
      signal.throwIfAborted();
      yield JSON.parse(line.slice("data:".length));
    }
  }
}

/** @param {string} name @param {object} params @param {AbortSignal} [signal] */
function post(name, params, signal) {
  return request("POST", `console/calls/${name}`, signal, JSON.stringify(params));
}

/** @param {string} method @param {string} path @param {AbortSignal} [signal] @param {string} [body] */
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
