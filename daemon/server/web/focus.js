// The time axis, the cursor and the selected range, which all charts share. A point of the axis is a
// tick, or in a long window of a recording several ticks.
import {SLACK_SECONDS, lengthOf, periodOfHistory} from "./model.js";

/**
 * @typedef {import("./model.js").Span} Span
 * @typedef {import("./link.js").Period} Period
 */

export const focus = {
  /**
   * When each point ends.
   * @type {number[]}
   */
  times: [],
  /**
   * The seconds that were measured in each point.
   * @type {number[]}
   */
  durations: [],
  /** When the first point begins. */
  start: 0,
  /** The seconds of a tick. */
  interval: 1,
  /** Whether a point may be more than one tick. */
  isCoarse: false,
  /**
   * The time that the charts show of a recording, or null while they are live.
   * @type {Period | null}
   */
  window: null,
  /**
   * The parts of the window that were not recorded.
   * @type {Period[]}
   */
  gaps: [],
  /** @type {import("./recording.js").Mark[]} */
  marks: [],
  /**
   * The time of the tick under the pointer.
   * @type {number | null}
   */
  cursor: null,
  /**
   * The times of the first and the last tick of the selected range.
   * @type {[number, number] | null}
   */
  range: null,
  /**
   * The time that was selected. A link may name one that the history has only in part, or not at all.
   * @type {Period | null}
   */
  period: null,
  /** Whether the cursor was set by a tap, and so stays when the finger is gone. */
  isHeld: false,
  onChange: () => {},
  onPick: () => {},
};

/**
 * @param {import("./model.js").History} history @param {Period | null} window
 * @param {import("./recording.js").Mark[]} marks Those of other times are left out.
 */
export function setTimes(history, window, marks) {
  const {times} = history;
  focus.times = times;
  focus.start = periodOfHistory(history).from;
  focus.durations = history.durations ?? times.map((_, i) => lengthOf(times, i));
  focus.interval = history.interval_seconds || focus.interval;
  focus.isCoarse = Boolean(history.step_seconds);
  focus.window = window;
  const shown = window ?? {from: focus.start, to: Infinity};
  focus.marks = marks.filter(({time}) => time >= shown.from - SLACK_SECONDS && time <= shown.to + SLACK_SECONDS);
  focus.gaps = [];
  if (!window || times.length === 0)
    return;
  const ends = [{from: window.from, to: startOf(0)}, {from: times[times.length - 1], to: window.to}];
  focus.gaps = [
    ...times.flatMap((_, i) => focus.durations[i] === 0 ? [periodOf([i, i])] : []),
    ...ends.filter(({from, to}) => to - from > Math.max(history.step_seconds ?? 0, 1.5 * focus.interval)),
  ];
}

/**
 * The tick whose interval holds that time.
 * @param {number} time
 */
export function indexAt(time) {
  const index = focus.times.findIndex(end => end >= time);
  return index < 0 ? focus.times.length - 1 : index;
}

/**
 * The selected range or the tick under the cursor, or null if there is neither.
 * @returns {Span | null}
 */
export function chosenSpan() {
  if (focus.range)
    return [indexAt(focus.range[0]), indexAt(focus.range[1])];
  return focus.cursor === null ? null : [indexAt(focus.cursor), indexAt(focus.cursor)];
}

/** @returns {Span} */
export function wholeSpan() {
  return [0, focus.times.length - 1];
}

/**
 * chosenSpan(), or else the last tick of live charts, and the whole window of a recording.
 * @returns {Span}
 */
export function shownSpan() {
  return chosenSpan() ?? (focus.window ? wholeSpan() : [focus.times.length - 1, focus.times.length - 1]);
}

/**
 * The selected range, or else all the time that the charts show.
 * @returns {Span}
 */
export function pickedSpan() {
  return (focus.range && chosenSpan()) ?? wholeSpan();
}

/**
 * The same as a time, which need not begin or end with a point.
 * @returns {Period}
 */
export function pickedPeriod() {
  return focus.period ?? focus.window ?? periodOf(wholeSpan());
}

/** Whether the numbers that are shown are those of the picked range of a recording, not of the cursor. */
export function showsPickedRange() {
  return focus.window !== null && (focus.range !== null || (focus.cursor === null && !focus.period));
}

/**
 * When a tick's interval began. Its values cover the time since the previous tick.
 * @param {number} index
 */
export function startOf(index) {
  return index > 0 ? focus.times[index - 1] : focus.start;
}

/** @param {Span} span @returns {Period} */
export function periodOf([first, last]) {
  return {from: startOf(first), to: focus.times[last]};
}

/**
 * Selects the ticks that overlap a time.
 * @param {Period} period
 */
export function selectPeriod(period) {
  const ends = focus.times.filter((end, i) =>
    end > period.from + SLACK_SECONDS && startOf(i) < period.to - SLACK_SECONDS);
  focus.period = period;
  focus.range = ends.length > 0 ? [ends[0], ends[ends.length - 1]] : null;
  focus.cursor = focus.range?.[1] ?? null;
  focus.onChange();
}

/** @param {number | null} cursor @param {number | null} anchor The other end of a range. */
export function moveFocus(cursor, anchor) {
  focus.cursor = cursor;
  focus.range = cursor === null || anchor === null ? null : [Math.min(cursor, anchor), Math.max(cursor, anchor)];
  focus.period = focus.range && periodOf([indexAt(focus.range[0]), indexAt(focus.range[1])]);
  focus.isHeld = focus.isHeld && cursor !== null;
  focus.onChange();
}
