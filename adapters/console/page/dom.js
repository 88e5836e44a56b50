// Making and finding elements. A string only ever becomes a text node.

import { explain } from "./words.js";

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} className @param {(Node | string | null)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter((child) => child !== null));
  return element;
}

/** @param {string} id */
export function byId(id) {
  return typed(id, HTMLElement);
}

/** @template {HTMLElement} T @param {string} id @param {new () => T} type @returns {T} */
export function typed(id, type) {
  const element = document.getElementById(id);
  if (element instanceof type) return element;
  throw new TypeError(`#${id} is not an ${type.name}`);
}

/** One of the page's icons. @param {string} name */
export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  if (!svg || !use) return null;
  use.setAttribute("href", `#i-${name}`);
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.ariaHidden = "true";
  svg.append(use);
  return svg;
}

/** What a keyboard must be able to scroll. @template {HTMLElement} T @param {T} element */
export function scrollable(element) {
  element.tabIndex = 0;
  return element;
}

/** What draws nothing, passes for a space, or reorders the text around it. */
const UNSEEN = /((?![ \t\n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;

/** Text in the order of its characters, with each unseen one spelled out. @param {string} text */
export function exact(text) {
  const shown = make("span", "exact");
  for (const [index, run] of text.split(UNSEEN).entries()) {
    const code = run.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0");
    if (run) shown.append(index % 2 ? make("mark", "", `U+${code}`) : run);
  }
  return shown;
}

/** Marks who acted. @param {string | null} actor */
export function who(actor) {
  return actor === null ? make("span", "who", "you") : make("span", "who actor", exact(actor));
}

/**
 * Handles an event in place of the browser, and tells her if that fails.
 * @param {HTMLElement} target @param {string} type @param {(event: Event) => unknown} handle
 */
export function on(target, type, handle) {
  target.addEventListener(type, async (event) => {
    event.preventDefault();
    // The first click of two may have put another button under the second.
    if (event instanceof MouseEvent && event.type === "click" && event.detail > 1) return;
    try {
      await handle(event);
    } catch (error) {
      complain(error);
    }
  });
}

/** @param {Node | string | null} label @param {string} className @param {() => unknown} work */
export function button(label, className, work) {
  const made = make("button", className, label);
  made.type = "button";
  on(made, "click", work);
  return made;
}

/** @param {string} name @param {string} label @param {() => unknown} work */
export function iconButton(name, label, work) {
  const made = button(icon(name), "icon", work);
  made.ariaLabel = made.title = label;
  return made;
}

/**
 * A button whose work, once done, changes what it sits in. So it stays spent unless that fails.
 * @param {string} label @param {string} className @param {() => Promise<unknown>} work
 */
export function action(label, className, work) {
  const made = button(label, className, async () => {
    if (made.ariaDisabled) return;
    // `disabled` would drop the keyboard's focus.
    made.ariaDisabled = "true";
    await work().catch((error) => {
      made.ariaDisabled = null;
      throw error;
    });
  });
  return made;
}

/**
 * Asks her in a dialog. With a `value`, she can edit that.
 * @param {{title: string, text?: string, value?: string, verb: string}} question
 * @returns {Promise<string | null>} Null if she declines.
 */
export function confirm({ title, text, value, verb }) {
  const [dialog, input] = [
    typed("confirm", HTMLDialogElement),
    typed("confirm-input", HTMLInputElement),
  ];
  byId("confirm-title").textContent = title;
  byId("confirm-text").textContent = text ?? "";
  [input.hidden, input.value] = [value === undefined, value ?? ""];
  byId("agree").textContent = verb;
  byId("agree").className = input.hidden ? "danger" : "primary";
  dialog.returnValue = "";
  dialog.showModal();
  input.select();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue ? input.value : null), {
      once: true,
    });
  });
}

on(byId("confirmation"), "submit", () => typed("confirm", HTMLDialogElement).close("agreed"));
on(byId("decline"), "click", () => typed("confirm", HTMLDialogElement).close());
on(byId("dismiss"), "click", calm);

export function calm() {
  byId("trouble").hidden = true;
}

/** Tells her what failed, unless the page itself called it off. @param {unknown} error */
export function complain(error) {
  if (error instanceof DOMException && error.name === "AbortError") return;
  byId("trouble").hidden = false;
  byId("trouble-text").textContent = explain(error);
}

/** A click that was already on its way must not land on a button that has just come there. */
const SETTLE_MS = 500;

/** @param {Element[]} moved */
export function settle(moved) {
  for (const element of moved) element.classList.add("settling");
  setTimeout(() => {
    for (const element of moved) element.classList.remove("settling");
  }, SETTLE_MS);
}

/** @type {WeakMap<Element, {id: string, drawnFrom: string}>} */
const rows = new WeakMap();

/**
 * Makes a list show these items, redrawing only those that changed. The focus stays with its item,
 * or goes to `refuge`, and never to another item's button.
 * @template {{id: string}} Item
 * @param {HTMLElement} list @param {Item[]} items @param {(item: Item) => HTMLElement} draw
 * @param {HTMLElement} refuge
 * @returns {Element[]} The rows that are new, or have moved.
 */
export function showList(list, items, draw, refuge) {
  const [before, focused] = [[...list.children], document.activeElement];
  const focusedRow = before.find((row) => row.contains(focused));
  const drawn = new Map(before.map((row) => [rows.get(row)?.drawnFrom, row]));
  const after = items.map((item) => {
    const drawnFrom = JSON.stringify(item);
    const row = drawn.get(drawnFrom) ?? draw(item);
    rows.set(row, { id: item.id, drawnFrom });
    return row;
  });
  const kept = new Set(after);
  for (const row of before) if (!kept.has(row)) row.remove();
  let next = list.firstElementChild;
  for (const row of after) {
    if (row === next) next = row.nextElementSibling;
    else list.insertBefore(row, next);
  }
  if (focusedRow && focused instanceof HTMLElement && document.activeElement !== focused) {
    const successor = after.find((row) => rows.get(row)?.id === rows.get(focusedRow)?.id);
    (focused.isConnected ? focused : (successor?.querySelector("a") ?? refuge)).focus();
  }
  return after.filter((row, index) => row !== before[index]);
}
