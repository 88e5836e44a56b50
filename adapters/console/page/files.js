// Her work folder at the open agent, or her actor's.

import { forActor, Refusal, request } from "./api.js";
import { save } from "./attachments.js";
import {
  button,
  byId,
  complain,
  confirm,
  exact,
  icon,
  iconButton,
  make,
  on,
  showList,
  typed,
} from "./dom.js";
import { size } from "./words.js";

/**
 * @typedef {{agent: string, actor: string | null}} Folder
 * @typedef {{name: string, size: number, is_folder: boolean}} Entry
 */

const picker = typed("uploads", HTMLInputElement);

/** @type {Folder | null} */
let folder = null;
/** @type {string[]} */
let path = [];
/** @type {Entry[]} */
let entries = [];
let [lists, version] = [0, ""];

/** @param {Folder | null} open None, if the agent has no folders. @param {string} now It changes when the agent may have written. */
export function showFolder(open, now) {
  byId("to-files").hidden = open === null;
  const isOther = JSON.stringify(open) !== JSON.stringify(folder);
  if (!isOther && now === version) return;
  [folder, version] = [open, now];
  if (isOther) path = [];
  if (open === null) showPane("tasks");
  list().catch(complain);
}

/** @param {Folder} from @param {string[]} names */
export async function download(from, names) {
  save(await (await request("GET", routeOf(from, names))).blob(), names.at(-1) ?? "file");
}

/** @param {Folder} folder @param {string[]} names */
function routeOf({ agent, actor }, names) {
  return `files/${agent}/${names.map(encodeURIComponent).join("/")}${forActor(actor)}`;
}

/** @param {string} name */
function showPane(name) {
  for (const pane of ["tasks", "files"]) {
    byId(`${pane}-pane`).hidden = pane !== name;
    byId(`to-${pane}`).ariaPressed = String(pane === name);
  }
}

/** @returns {Promise<void>} */
async function list(names = path) {
  const [of, asked] = [folder, ++lists];
  if (of === null || byId("files-pane").hidden) return;
  const answer = await request("GET", routeOf(of, names)).catch((error) => {
    if (!(error instanceof Refusal && error.status === 404 && names.length)) throw error;
  });
  // The agent has removed the folder that she was in.
  if (!answer) return list([]);
  const { items, more } = await answer.json();
  if (asked !== lists) return;
  [path, entries] = [names, items];
  const steps = [of.actor === null ? "Work folder" : `${of.actor}'s folder`, ...names];
  const links = steps.flatMap((name, depth) => [
    depth ? " / " : "",
    button(exact(name), "link", () => list(names.slice(0, depth))),
  ]);
  byId("file-path").replaceChildren(...links);
  byId("file-note").textContent = more ? "It holds more than is listed." : "";
  const foldersFirst = entries.toSorted(
    (one, other) => Number(other.is_folder) - Number(one.is_folder),
  );
  const rows = foldersFirst.map((entry) => ({
    ...entry,
    id: entry.name,
    of,
    names: [...names, entry.name],
  }));
  showList(byId("files"), rows, row, byId("files-title"));
}

/** @param {Entry & {of: Folder, names: string[]}} entry */
function row({ name, size: bytes, is_folder, of, names }) {
  const label = make(
    "span",
    "",
    icon(is_folder ? "folder" : "file"),
    make("span", "name", exact(name)),
  );
  const open = button(label, "row", () => (is_folder ? list(names) : download(of, names)));
  const remove = iconButton("trash", `Delete ${name}`, async () => {
    if (
      (await confirm({
        title: `Delete ${name}?`,
        text: "This cannot be undone.",
        verb: "Delete",
      })) === null
    )
      return;
    await request("DELETE", routeOf(of, names));
    await list();
  });
  return make("li", "", open, make("span", "meta", is_folder ? "" : size(bytes)), remove);
}

async function upload() {
  const [files, to, names, there] = [[...(picker.files ?? [])], folder, path, entries];
  picker.value = "";
  try {
    for (const file of files) {
      const question = {
        title: `Replace ${file.name}?`,
        text: "The file that is there will be lost.",
        verb: "Replace",
      };
      if (
        !to ||
        (there.some(({ name }) => name === file.name) && (await confirm(question)) === null)
      )
        continue;
      byId("file-note").textContent = `Uploading ${file.name}…`;
      await request("PUT", routeOf(to, [...names, file.name]), undefined, file);
    }
  } finally {
    await list();
  }
}

on(byId("to-tasks"), "click", () => showPane("tasks"));
on(byId("to-files"), "click", () => {
  showPane("files");
  return list();
});
on(byId("upload"), "click", () => picker.click());
on(picker, "change", upload);
