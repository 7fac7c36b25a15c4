// @ts-check
// The page works without this. It adds zoom by dragging, and live updates.
"use strict";

const updateEvery = 2000;
const leastSpan = 1000;
const leastDrag = 5;

/** @type {{timeline: HTMLElement, from: number} | null} */
let drag = null;

/**
 * Returns where a pointer is on a timeline, from 0 to 1.
 * @param {HTMLElement} timeline
 * @param {number} x
 * @returns {number}
 */
function share(timeline, x) {
  const box = /** @type {Element} */ (timeline.querySelector(".backdrop")).getBoundingClientRect();
  return Math.min(Math.max((x - box.left) / box.width, 0), 1);
}

/**
 * Draws the drag up to a pointer, and returns its two ends.
 * @param {{timeline: HTMLElement, from: number}} of
 * @param {number} x
 * @returns {number[]}
 */
function select(of, x) {
  const [left, right] = [share(of.timeline, of.from), share(of.timeline, x)].sort((a, b) => a - b);
  const selection = /** @type {Element} */ (of.timeline.querySelector(".selection"));
  selection.setAttribute("x", `${100 * left}%`);
  selection.setAttribute("width", `${100 * (right - left)}%`);
  return [left, right];
}

addEventListener("pointerdown", (event) => {
  const timeline = event.target instanceof Element && event.target.closest(".timeline");
  drag = timeline instanceof HTMLElement && event.button === 0 ? { timeline, from: event.clientX } : null;
});
addEventListener("dragstart", (event) => drag && event.preventDefault());
addEventListener("pointermove", (event) => drag && select(drag, event.clientX));
addEventListener("pointercancel", () => {
  if (drag) select(drag, drag.from);
  drag = null;
});
addEventListener("pointerup", (event) => {
  if (drag && Math.abs(event.clientX - drag.from) >= leastDrag) {
    const since = Number(drag.timeline.dataset.since), span = Number(drag.timeline.dataset.until) - since;
    const [left, right] = select(drag, event.clientX).map((at) => since + at * span);
    const address = new URL(location.href);
    address.searchParams.set("since", new Date(Math.min(left, right - leastSpan)).toISOString());
    address.searchParams.set("until", new Date(right).toISOString());
    location.assign(address);
  }
  drag = null;
});

/**
 * Puts the server's newest timeline and entries in place of the page's.
 * @param {Element} record
 * @returns {Promise<void>}
 */
async function update(record) {
  const address = new URL(location.href);
  address.searchParams.set("update", "1");
  const response = await fetch(address);
  if (response.status === 401 || response.status === 403) return location.reload();
  const next = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("record");
  if (!response.ok || !next) throw new Error(response.statusText);
  // What someone is pointing at, has selected or has reached by keyboard stays where it is.
  const selection = getSelection();
  const busy = drag || record.querySelector(".timeline a:hover, :focus-visible") || (selection && !selection.isCollapsed && record.contains(selection.anchorNode));
  if (!busy) record.replaceWith(next);
}

/** @returns {Promise<void>} */
async function follow() {
  const record = document.querySelector("#record[data-live]");
  if (record && !document.hidden) {
    /** @type {HTMLElement} */ (document.getElementById("stale")).hidden = await update(record).then(() => true, () => false);
  }
  if (record) setTimeout(follow, updateEvery);
}

setTimeout(follow, updateEvery);
