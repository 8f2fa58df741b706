// Moves the window, which is the time that the charts show of a recording.
import {focus, periodOf, wholeSpan} from "./focus.js";
import {linkedWindow, navigate, periodParameters, windowParameters} from "./link.js";
import {extent} from "./recording.js";

/** @typedef {import("./link.js").Period} Period */

const ZOOM_FACTOR = 4;
const MIN_TICKS_AROUND = 15;

export const canZoom = () => extent() !== null;

/**
 * While a window loads, the next step starts from that one.
 * @returns {Period | null}
 */
export function shownWindow() {
  return linkedWindow() ?? focus.window ?? (focus.times.length > 0 ? periodOf(wholeSpan()) : extent());
}

/**
 * Moves a window into the recording, and makes it at least one tick long.
 * @param {Period} period @returns {Period}
 */
function fit(period) {
  const all = extent() ?? period;
  const length = Math.min(Math.max(period.to - period.from, focus.interval), all.to - all.from);
  const from = Math.min(Math.max((period.from + period.to - length) / 2, all.from), all.to - length);
  return {from, to: from + length};
}

/** @param {Period} period @param {Period | null} [selection] */
export function showWindow(period, selection = null) {
  navigate({...windowParameters(fit(period)), ...periodParameters(selection)});
}

/**
 * A window with a range in its middle, and as much time before it and after it.
 * @param {Period} period
 */
export function windowAround({from, to}) {
  const margin = Math.max(to - from, MIN_TICKS_AROUND * focus.interval);
  return fit({from: from - margin, to: to + margin});
}

/** @param {number} seconds */
export function showLast(seconds) {
  const all = extent();
  if (all)
    showWindow({from: Math.max(all.to - seconds, all.from), to: all.to});
}

export function showLive() {
  navigate({...windowParameters(null), ...periodParameters(null), incident: ""});
}

/** @param {number} factor @param {number | null} time It keeps its place. By default that is the middle. */
function scale(factor, time) {
  const shown = shownWindow();
  if (!shown)
    return;
  const fixed = time !== null && shown.from <= time && time <= shown.to ? time : (shown.from + shown.to) / 2;
  showWindow({from: fixed - factor * (fixed - shown.from), to: fixed + factor * (shown.to - fixed)},
    factor > 1 ? focus.period : null);
}

/** To the selected range, or else around the cursor. */
export function zoomIn() {
  if (focus.period)
    showWindow(focus.period);
  else
    scale(1 / ZOOM_FACTOR, focus.cursor);
}

export function zoomOut() {
  scale(ZOOM_FACTOR, null);
}

/** @param {number} direction -1 for earlier, and 1 for later. */
export function pan(direction) {
  const shown = shownWindow();
  if (!shown)
    return;
  const step = direction * (shown.to - shown.from) / 2;
  showWindow({from: shown.from + step, to: shown.to + step}, focus.period);
}
