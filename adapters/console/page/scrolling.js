// The chat stays at its end while she is there, and where she is reading if she is not.

import { byId, on } from "./dom.js";

/** How near the end she must be for new text to scroll into view. */
const NEAR_END_PX = 80;

export function goToEnd() {
  [isAtEnd, byId("to-end").hidden] = [true, true];
  byId("scroller").scrollTop = byId("scroller").scrollHeight;
}

function isNearEnd() {
  const { scrollHeight, scrollTop, clientHeight } = byId("scroller");
  return scrollHeight - scrollTop - clientHeight < NEAR_END_PX;
}

/** Whether she has left the view at the end. An image or a card that comes does not change that. */
let isAtEnd = true;
let lastTop = 0;

on(byId("to-end"), "click", goToEnd);
byId("scroller").addEventListener("scroll", () => {
  const { scrollTop } = byId("scroller");
  isAtEnd = isNearEnd() || (isAtEnd && scrollTop >= lastTop);
  [lastTop, byId("to-end").hidden] = [scrollTop, isAtEnd];
});
const resizing = new ResizeObserver(() => isAtEnd && goToEnd());
for (const id of ["scroller", "turns"]) resizing.observe(byId(id));
// She opens a call to read it.
byId("turns").addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.closest("summary")) isAtEnd = false;
});

/** Adds above what she is reading, and leaves that where it is. @param {() => void} change */
export function keepingPlace(change) {
  const scroller = byId("scroller");
  const below = scroller.scrollHeight - scroller.scrollTop;
  change();
  scroller.scrollTop = scroller.scrollHeight - below;
}
