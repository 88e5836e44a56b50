// What she is writing. Each conversation has its own draft, which the tab keeps until it is sent.

/** @import { Sent } from "./api.js" */
/** @import { Place } from "./place.js" */
import { call } from "./api.js";
import { encode, label } from "./attachments.js";
import { byId, complain, exact, iconButton, make, on, typed } from "./dom.js";
import { kept } from "./entrance.js";
import { addressOf } from "./place.js";

/**
 * A draft's id stays with it, so that sending it again after a lost answer is the same message.
 * Of its files, only the names outlast a reload.
 * @typedef {{text: string, id: string, names?: string[]}} Draft
 */

/** What fits in a request of the usual limit. */
const MAX_FILE_BYTES = 6_000_000;

const input = typed("draft", HTMLTextAreaElement);
const picker = typed("picker", HTMLInputElement);

/** @type {Place} */
let place = { agent: "", conversation: null };
/** @type {Map<string, File[]>} */
const attached = new Map();
/** @type {Set<string>} */
const sending = new Set();

/** @param {Place} at */
export function showDraft(at) {
  place = at;
  input.value = read(at).text;
  showFiles();
}

/** Takes what she has written in one place along to another. @param {Place} from @param {Place} to */
export function moveDraft(from, to) {
  const lost = [...lostAt(to), ...lostAt(from)];
  write(to, { text: read(to).text + read(from).text, id: newId() });
  write(from, { text: "", id: "" });
  setFiles(to, [...filesAt(to), ...filesAt(from)], lost);
  attached.delete(addressOf(from));
}

/** @returns {Promise<Sent | undefined>} Nothing, if there is nothing to send. */
export async function sendDraft() {
  const [at, files, address] = [place, filesAt(place), addressOf(place)];
  const draft = read(at);
  if (sending.has(address) || !(draft.text.trim() || files.length)) return;
  if (lostAt(at).length) throw `Attach ${lostAt(at).join(", ")} again, or remove it.`;
  sending.add(address);
  byId("send").ariaDisabled = "true";
  try {
    const sent = await call("send", {
      ...at,
      ...draft,
      names: undefined,
      files: await Promise.all(files.map(encode)),
    });
    // She may have gone on typing.
    const { text } = read(at);
    write(at, {
      text: text.startsWith(draft.text) ? text.slice(draft.text.length) : text,
      id: newId(),
    });
    setFiles(
      at,
      filesAt(at).filter((file) => !files.includes(file)),
    );
    if (at.conversation === null) moveDraft(at, { ...at, conversation: sent.conversation });
    if (addressOf(place) === address) showDraft({ ...at, conversation: sent.conversation });
    return sent;
  } finally {
    sending.delete(address);
    byId("send").ariaDisabled = null;
  }
}

/** @param {Place} at @returns {Draft} */
function read(at) {
  return kept.get(`draft ${addressOf(at)}`) ?? { text: "", id: newId() };
}

/** @param {Place} at @param {Draft} draft */
function write(at, draft) {
  const isEmpty = !draft.text && !draft.names?.length;
  kept.set(`draft ${addressOf(at)}`, isEmpty ? undefined : draft);
}

/** @param {Place} at */
function filesAt(at) {
  return attached.get(addressOf(at)) ?? [];
}

/** The names of the files that she had attached before a reload. @param {Place} at */
function lostAt(at) {
  return (read(at).names ?? []).filter((name) => !filesAt(at).some((file) => file.name === name));
}

/** @param {Place} at @param {File[]} files @param {string[]} lost */
function setFiles(at, files, lost = lostAt(at)) {
  attached.set(addressOf(at), files);
  write(at, { ...read(at), names: [...new Set([...files.map(({ name }) => name), ...lost])] });
}

/** @param {Iterable<File>} more */
function attach(more) {
  const files = [...filesAt(place), ...more];
  if (files.reduce((sum, file) => sum + file.size, 0) > MAX_FILE_BYTES) {
    return complain(
      "A message can carry 6 MB of files. If the agent has a work folder, upload more under Files.",
    );
  }
  setFiles(place, files);
  showFiles();
  input.focus();
}

function showFiles() {
  const [files, lost] = [filesAt(place), lostAt(place)];
  /** @param {Node} shown @param {string} name @param {File} [file] */
  const chip = (shown, name, file) => {
    const remove = iconButton("close", `Remove ${name}`, () => {
      setFiles(
        place,
        files.filter((it) => it !== file),
        lost.filter((it) => it !== name),
      );
      attach([]);
    });
    return make("span", "file", shown, remove);
  };
  const again = (/** @type {string} */ name) =>
    make("span", "", make("span", "name", exact(name)), make("span", "meta", "Attach it again"));
  byId("attached").replaceChildren(
    ...files.map((file) => chip(label(file, file.name), file.name, file)),
    ...lost.map((name) => chip(again(name), name)),
  );
}

/** `crypto.randomUUID` is only for secure origins. */
function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

input.addEventListener("input", () => write(place, { ...read(place), text: input.value }));
input.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  input.form?.requestSubmit();
});
input.addEventListener("paste", (event) => {
  // Cells that are copied from a spreadsheet come as text and as a picture.
  if (!event.clipboardData?.files.length || event.clipboardData.getData("text/rtf")) return;
  event.preventDefault();
  attach(event.clipboardData.files);
});
on(byId("attach"), "click", () => picker.click());
on(picker, "change", () => {
  attach(picker.files ?? []);
  picker.value = "";
});
for (const type of ["dragover", "dragleave", "drop"]) {
  document.body.addEventListener(type, (event) => {
    if (!(event instanceof DragEvent && event.dataTransfer?.types.includes("Files"))) return;
    event.preventDefault();
    byId("composer").classList.toggle("dropping", type === "dragover");
    if (type === "drop") attach(event.dataTransfer.files);
  });
}
