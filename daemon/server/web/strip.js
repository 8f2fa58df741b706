// The strip that stands for the whole recording: its runs, the gaps between them, its marks, and the window.
import {find, make, setText} from "./dom.js";
import {nameOfTime, zoneAt} from "./format.js";
import {textOf, toneOf} from "./marks.js";
import {ageOfContents, extent, recording} from "./recording.js";
import {showWindow, shownWindow} from "./zoom.js";

/** @typedef {import("./link.js").Period} Period */

/** What falls on the same one of this many places is drawn once. */
const PLACES = 1000;
const MIN_DRAG_PIXELS = 4;
/** The recorder writes every few seconds, so its run seems to have ended that long ago. */
const ONGOING_SECONDS = 10;

const strip = find("#strip");
const frame = find("#strip-window");
/** The time from the strip's left end to its right one. */
let all = {from: 0, to: 1};
/** @type {object | null} */
let drawn = null;
/** @type {{x: number, time: number} | null} */
let press = null;

/** @param {number} time */
const placeOf = time => Math.min(Math.max((time - all.from) / (all.to - all.from), 0), 1);

/** @param {HTMLElement} element @param {Period} period */
function place(element, {from, to}) {
  element.style.left = `min(${100 * placeOf(from)}%, 100% - 3px)`;
  element.style.width = `${100 * (placeOf(to) - placeOf(from))}%`;
  return element;
}

/** @param {(Period & {className: string, title: string})[]} items */
function drawItems(items) {
  const distinct = new Map(items.map(item =>
    [`${item.className} ${Math.round(PLACES * placeOf(item.from))} ${Math.round(PLACES * placeOf(item.to))}`, item]));
  find("#strip-items").replaceChildren(...[...distinct.values()].slice(0, 5 * PLACES)
    .map(({className, title, ...period}) => place(make("i", {className, title}), period)));
}

export function showStrip() {
  const {contents} = recording;
  const whole = extent();
  if (!contents || !whole || press)
    return;
  // A growing recording is drawn anew once it has grown by enough to be seen.
  if (contents !== drawn || whole.to - all.to > (all.to - all.from) / PLACES) {
    drawn = contents;
    all = whole;
    const ongoing = whole.to - ageOfContents() - ONGOING_SECONDS;
    const last = contents.runs[contents.runs.length - 1];
    const marks = contents.marks.map(mark => ({
      from: mark.time, to: mark.time, className: `mark ${toneOf(mark)}`,
      title: `${nameOfTime(mark.time)} ${textOf(mark)}`,
    }));
    drawItems([
      ...contents.runs.map(run =>
        ({from: run.from, to: run === last && run.to > ongoing ? whole.to : run.to, className: "run", title: ""})),
      ...contents.missing.map(({from, to}) =>
        ({from: from ?? all.from, to: to ?? all.to, className: "missing", title: "Damaged"})),
      ...marks,
    ]);
    setText(find("#strip-from"), nameOfTime(all.from));
    setText(find("#strip-to"), `${nameOfTime(all.to)} ${zoneAt(all.to)}`);
  }
  place(frame, shownWindow() ?? all);
}

/** @param {PointerEvent} event */
function timeAt(event) {
  const box = strip.getBoundingClientRect();
  return all.from + (all.to - all.from) * Math.min(Math.max((event.clientX - box.left) / box.width, 0), 1);
}

/**
 * What a drag has covered. A click moves the window's middle instead.
 * @param {{x: number, time: number}} start @param {PointerEvent} event @returns {Period}
 */
function pickedBy({x, time}, event) {
  if (Math.abs(event.clientX - x) >= MIN_DRAG_PIXELS)
    return {from: Math.min(time, timeAt(event)), to: Math.max(time, timeAt(event))};
  const {from, to} = shownWindow() ?? all;
  return {from: time - (to - from) / 2, to: time + (to - from) / 2};
}

strip.addEventListener("pointerdown", event => {
  if (event.button !== 0)
    return;
  strip.setPointerCapture(event.pointerId);
  press = {x: event.clientX, time: timeAt(event)};
});
strip.addEventListener("pointermove", event => press && place(frame, pickedBy(press, event)));
strip.addEventListener("pointerup", event => {
  const picked = press && pickedBy(press, event);
  press = null;
  if (picked)
    showWindow(picked);
});
strip.addEventListener("pointercancel", () => {
  press = null;
  showStrip();
});
