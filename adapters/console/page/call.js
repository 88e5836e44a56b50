// What a tool call does, shown so that nothing in it can hide.

/** @import { ToolCall } from "./api.js" */
import { exact, make, scrollable } from "./dom.js";

/** @type {Record<string, string>} */
const LINES = { "+": "added", "-": "removed", "@": "place" };
/** Past this many, a diff's lines are not coloured one by one. */
const MAX_COLOURED = 5000;

/** @param {ToolCall} call @returns {Node[]} */
export function describe({ command, diffs, fields, isExplained, note }) {
  const rows = fields.flatMap(([name, value]) => [
    make("dt", "", exact(name)),
    make("dd", "", exact(value)),
  ]);
  const list = rows.length ? make("dl", "fields", ...rows) : null;
  const parts = [
    command === null ? null : make("pre", "command", exact(command)),
    isExplained ? null : list,
    ...diffs.map(diff),
    note ? make("pre", "", exact(note)) : null,
    isExplained && list ? make("details", "", make("summary", "meta", "Arguments"), list) : null,
  ];
  return parts.filter((part) => part !== null);
}

/** A box of limited height. @param {(Node | null)[]} parts */
export function box(...parts) {
  return scrollable(make("div", "facts", ...parts));
}

/** @param {ToolCall["diffs"][number]} edit */
function diff({ path, lines }) {
  const all = lines.replace(/\n$/, "").split("\n");
  const shown = make("pre", "");
  for (const line of all.slice(0, MAX_COLOURED))
    shown.append(make("span", `line ${LINES[line.charAt(0)] ?? ""}`, exact(line)));
  if (all.length > MAX_COLOURED)
    shown.append(make("span", "line", exact(all.slice(MAX_COLOURED).join("\n"))));
  return make("figure", "diff", path === null ? null : make("figcaption", "", exact(path)), shown);
}
