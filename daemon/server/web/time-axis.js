// The labels under a chart, at round local times.
import {clock, dateAndClock} from "./format.js";

const DAY = 86400;
const STEPS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, DAY];

/**
 * How far local time is ahead of UTC then.
 * @param {number} time
 */
const offsetAt = time => -60 * new Date(1000 * time).getTimezoneOffset();

/** @param {number} time @param {number} step */
function labelOf(time, step) {
  if (step >= 60 && clock(time) === "00:00:00")
    return dateAndClock(time).slice(5, 10);
  return step < 60 ? clock(time, step < 1) : clock(time).slice(0, 5);
}

/**
 * A ticker for dygraphs.
 * @param {number} from @param {number} to @param {number} pixels
 */
export function timeTicks(from, to, pixels) {
  const perPixel = (to - from) / pixels;
  const least = (pixels < 400 ? 60 : 85) * perPixel;
  const step = STEPS.find(seconds => seconds >= least) ?? Math.ceil(least / DAY) * DAY;
  const first = Math.ceil((from + 20 * perPixel + offsetAt(from)) / step);
  const ticks = [];
  for (let i = 0; i < pixels; i++) {
    const local = (first + i) * step;
    const v = local - offsetAt(step >= 3600 ? local - offsetAt(from) : from);
    if (!(v < to - 24 * perPixel))
      break;
    ticks.push({v, label: labelOf(v, step)});
  }
  return ticks;
}
