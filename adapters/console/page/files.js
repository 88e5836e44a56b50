// Her work folder at the open agent, or her actor's.

import { forActor, Refusal, request } from "./api.js";
import { IMAGES, image, save } from "./attachments.js";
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
import { showActivity } from "./place.js";
import { size } from "./words.js";

/**
 * @typedef {{agent: string, actor: string | null}} Folder
 * @typedef {{name: string, size: number, is_folder: boolean}} Entry
 */

const MAX_PICTURE_BYTES = 20_000_000;

const picker = typed("uploads", HTMLInputElement);

/** @type {Folder | null} */
let folder = null;
/** @type {string[]} */
let path = [];
let [lists, version] = [0, ""];

/** @param {Folder | null} hers None, if the agent has no folders. @param {string} now It changes when the agent may have written. */
export function showFolder(hers, now) {
  byId("to-files").hidden = hers === null;
  const isOther = JSON.stringify(hers) !== JSON.stringify(folder);
  if (!isOther && now === version) return;
  [folder, version] = [hers, now];
  if (isOther) path = [];
  if (hers === null) showPane("tasks");
  list().catch(complain);
}

/** Downloads a file, or shows a folder. @param {Folder} from @param {string[]} names */
export async function open(from, names) {
  const answer = await request("GET", routeOf(from, names));
  if (answer.headers.has("Content-Disposition")) {
    return save(await answer.blob(), names.at(-1) ?? "file");
  }
  showPane("files");
  showActivity();
  await list(names);
}

/** Nothing, if it is missing, large or of another type. @param {Folder} from @param {string[]} names */
export async function picture(from, names) {
  const type = IMAGES.get(names.at(-1)?.split(".").at(-1)?.toLowerCase() ?? "");
  const answer = type && (await request("GET", routeOf(from, names)).catch(() => null));
  if (!answer) return null;
  if (Number(answer.headers.get("Content-Length")) > MAX_PICTURE_BYTES) {
    await answer.body?.cancel();
    return null;
  }
  return image(new Blob([await answer.blob()], { type }));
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
  /** @type {{items: Entry[], more: boolean}} */
  const { items, more } = await answer.json();
  if (asked !== lists) return;
  path = names;
  const steps = [of.actor === null ? "Work folder" : `${of.actor}'s folder`, ...names];
  const links = steps.flatMap((name, depth) => [
    depth ? " / " : "",
    button(exact(name), "link", () => list(names.slice(0, depth))),
  ]);
  byId("file-path").replaceChildren(...links);
  byId("file-note").textContent = more ? "It holds more than is listed." : "";
  const foldersFirst = items.toSorted(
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
  const opener = button(label, "row", () => (is_folder ? list(names) : open(of, names)));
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
  return make("li", "", opener, make("span", "meta", is_folder ? "" : size(bytes)), remove);
}

async function upload() {
  const [files, to, names] = [[...(picker.files ?? [])], folder, path];
  picker.value = "";
  if (!to) return;
  try {
    for (const file of files) {
      // The agent may have written since the list was shown.
      /** @type {Entry[]} */
      const there = (await (await request("GET", routeOf(to, names))).json()).items;
      const question = {
        title: `Replace ${file.name}?`,
        text: "The file that is there will be lost.",
        verb: "Replace",
      };
      if (there.some(({ name }) => name === file.name) && (await confirm(question)) === null)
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
