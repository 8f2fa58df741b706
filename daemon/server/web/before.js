// The numbers of the time before the picked range of a recording, which the cards show beside its own.
import {focus, pickedPeriod, pickedSpan} from "./focus.js";
import {titleOf} from "./format.js";
import {linked} from "./link.js";
import {SLACK_SECONDS, highest, keyOfPart, mean, periodOfHistory} from "./model.js";
import {extent, isBurst, isInCondition, periodBefore, recording} from "./recording.js";
import {LatestRequest, fetchRecorded, messageOf} from "./request.js";
import {hasCulprits} from "./waits.js";

/**
 * @typedef {import("./link.js").Period} Period
 * @typedef {import("./model.js").History} History
 * @typedef {import("./model.js").Metric} Metric
 */

/** A drag changes the range at every move. */
const DELAY_MS = 200;
const MAX_PARTS = 64;
/** The most that pmud gives. */
const MAX_PAIRS = 5000;

/** Each is a history of about one point, or null while it loads. */
export const compared = {
  /** @type {History | null} */
  before: null,
  /**
   * The metrics with culprits, with all their pairs: in the picked range, and before it.
   * @type {(History | null)[]}
   */
  waits: [null, null],
  error: "",
};

const request = new LatestRequest();
let wanted = "";
let timer = 0;

/** @param {History} shown @param {Period} period @param {AbortSignal} signal */
async function load(shown, period, signal) {
  const base = periodBefore(period);
  // A file's first tick may lie almost wholly before the time at which the file begins.
  if (base.from === extent()?.from)
    base.from = Math.min(base.from + focus.interval / 2, (base.from + base.to) / 2);
  const sections = [...new Set(shown.metrics.filter(hasCulprits).map(({section}) => section))];
  /** @type {(range: Period, parts: number, only: string[]) => Promise<History>} */
  const fetchMeans = (range, parts, only) => fetchRecorded(range,
    [["points", "1"], ["cpus", "none"], ["parts", String(parts)], ...only.map(name => ["collect[]", name])], signal);
  const [before, ...waits] = await Promise.all([
    fetchMeans(base, MAX_PARTS, []),
    ...[period, base].map(range => sections.length > 0 ? fetchMeans(range, MAX_PAIRS, sections) : null),
  ]);
  signal.throwIfAborted();
  Object.assign(compared, {before, waits});
}

/**
 * Fetches the numbers, unless the range is that of the last call.
 * @param {History} shown @param {() => void} onLoad
 */
export function compareWithBefore(shown, onLoad) {
  const period = focus.window && focus.times.length > 0 ? pickedPeriod() : null;
  const key = JSON.stringify([period, linked("incident")]);
  if (key === wanted)
    return;
  wanted = key;
  const signal = request.restart();
  clearTimeout(timer);
  Object.assign(compared, {before: null, waits: [null, null], error: ""});
  if (period)
    timer = setTimeout(() => load(shown, period, signal).catch(error => {
      if (!signal.aborted)
        compared.error = messageOf(error);
    }).then(onLoad), DELAY_MS);
}

/** @param {History | null} history @param {Metric} metric */
export function sameMetric(history, metric) {
  return history?.metrics.find(({id}) => id === metric.id);
}

/**
 * The mean of a metric, or of one of its parts, in the time before. Null is not known.
 * @param {Metric} metric @param {string} [partKey]
 */
export function meanBefore(metric, partKey) {
  const {before} = compared;
  const earlier = sameMetric(before, metric);
  if (!before || !earlier)
    return null;
  const parts = earlier.parts ?? [];
  const part = parts.find(other => keyOfPart(other) === partKey);
  /** @param {import("./model.js").Values} values */
  const meanOf = values => mean(values, earlier.measured ?? before.durations ?? [], [0, values.length - 1]);
  if (partKey === undefined || metric.type === "gauge")
    return meanOf((partKey === undefined ? earlier : part)?.values ?? []);
  // Where there was room for a part that is not there, it had no hits.
  return part || parts.length < MAX_PARTS
    ? meanOf(earlier.values.map((total, i) => total === null ? null : part?.values[i] ?? 0)) : null;
}

/**
 * Why the time before may not be a normal one, or "".
 * @param {History} shown
 */
export function caveatOfBefore(shown) {
  const {before} = compared;
  if (!before || before.times.length === 0)
    return "";
  const {from, to} = periodOfHistory(before);
  if (recording.contents?.marks.some(({kind, time, since = time}) =>
    kind === "trigger" && since < to - SLACK_SECONDS && time >= from - SLACK_SECONDS))
    return "A trigger's condition also held in the time before.";
  // An incident's file can have the end of an earlier burst without that one's mark.
  const spiked = isBurst(pickedPeriod()) && shown.metrics.filter(isInCondition).find(metric => {
    const earlier = sameMetric(before, metric);
    const level = mean(metric.values, metric.measured ?? focus.durations, pickedSpan()) ?? 0;
    return earlier && level > 2 * (meanBefore(metric) ?? Infinity) && highest([earlier]) > level / 2;
  });
  return spiked ? `The time before has a burst of ${titleOf(spiked)} too.` : "";
}
