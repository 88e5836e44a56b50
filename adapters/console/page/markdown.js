// Elements from the steps into which the server has parsed a reply. Only the kinds named here are made.

/** @import { Step } from "./api.js" */
import { button, icon, make, scrollable } from "./dom.js";

/**
 * Her work folder.
 * @typedef {{open: (path: string) => unknown, picture: (path: string) => Promise<Node | null>}} Files
 */

const PLAIN = /** @type {const} */ ([
  "p",
  "blockquote",
  "ul",
  "li",
  "em",
  "strong",
  "del",
  "code",
  "br",
  "hr",
  "tr",
]);
/** The page's own headings come above a reply's. */
const HEADINGS = /** @type {const} */ (["h3", "h4", "h5", "h6"]);
const COPIED_MS = 1500;

/**
 * Makes a text's blocks from `from` on into these. What has not changed is left as it is, with her
 * selection in it.
 * @param {HTMLElement} text @param {number} from @param {Step[][]} blocks
 * @param {Files} files
 */
export function showBlocks(text, from, blocks, files) {
  patch(
    text,
    from,
    blocks.map((steps) => block(steps, files)),
  );
}

/** @param {Step[]} steps @param {Files} files */
function block(steps, files) {
  const whole = make("div", "");
  /** @type {HTMLElement[]} */
  const open = [whole];
  for (const step of steps) {
    const parent = open.at(-1) ?? whole;
    if (step === 0) open.pop();
    else if (typeof step === "string") parent.append(step);
    else {
      const [outer, inner = outer] = begin(step[0], String(step[1] ?? ""), parent, files);
      parent.append(outer);
      open.push(inner);
    }
  }
  return whole;
}

/**
 * @param {string} kind @param {string} detail @param {HTMLElement} parent
 * @param {Files} files
 * @returns {[HTMLElement, HTMLElement?]} The element, and where its content goes if not in that.
 */
function begin(kind, detail, parent, files) {
  switch (kind) {
    case "heading":
      return [make(HEADINGS[Number(detail) - 1] ?? "h6", "")];
    case "ol":
      return [Object.assign(make("ol", ""), { start: Number(detail) })];
    case "table": {
      const rows = make("tbody", "");
      return [scrollable(make("div", "table", make("table", "", rows))), rows];
    }
    case "cell":
      return [make(parent.previousSibling ? "td" : "th", detail)];
    case "block":
      return codeBlock(detail);
    case "token":
      return [make("span", `token-${detail}`)];
    case "a":
      return [outward(detail)];
    case "file":
    case "picture": {
      const link = button(icon("download"), "link", () => files.open(detail));
      link.title = detail;
      // One that only stands by for comparison is not fetched.
      queueMicrotask(async () => {
        if (kind === "picture" && link.isConnected)
          link.append((await files.picture(detail)) ?? "");
      });
      return [link];
    }
    case "plain":
      return [make("p", "prose")];
    default:
      return [make(PLAIN.find((tag) => tag === kind) ?? "span", "")];
  }
}

/** A link to another site, which shows where it leads and learns nothing of this page. @param {string} url */
export function outward(url) {
  if (!/^(https?|mailto):/.test(url)) return make("span", "");
  return Object.assign(make("a", ""), {
    href: url,
    title: url,
    target: "_blank",
    rel: "noreferrer",
  });
}

/** @param {string} language @returns {[HTMLElement, HTMLElement]} */
function codeBlock(language) {
  const code = make("code", "");
  const copy = button("Copy", "quiet", async () => {
    getSelection()?.selectAllChildren(code);
    // The newer way is only for secure origins.
    if (isSecureContext) await navigator.clipboard.writeText(code.textContent ?? "");
    else document.execCommand("copy");
    getSelection()?.removeAllRanges();
    copy.textContent = "Copied";
    setTimeout(() => copy.replaceChildren("Copy"), COPIED_MS);
  });
  const caption = make("figcaption", "", make("span", "", language), copy);
  return [make("figure", "code", caption, scrollable(make("pre", "", code))), code];
}

/** @param {Node} parent @param {number} from @param {Node[]} wanted Its children from there on. */
function patch(parent, from, wanted) {
  const shown = [...parent.childNodes].slice(from);
  for (const [index, node] of wanted.entries()) {
    const old = shown[index];
    if (!old) parent.appendChild(node);
    else if (old.isEqualNode(node)) continue;
    else if (old instanceof Text && node instanceof Text && node.data.startsWith(old.data)) {
      old.appendData(node.data.slice(old.length));
    } else if (old instanceof HTMLButtonElement && old.cloneNode().isEqualNode(node.cloneNode())) {
      // It may have been given its picture.
    } else if (old.cloneNode().isEqualNode(node.cloneNode())) patch(old, 0, [...node.childNodes]);
    else old.replaceWith(node);
  }
  for (const left of shown.slice(wanted.length)) left.remove();
}
