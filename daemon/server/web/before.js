// The numbers of the time before the picked range of a recording, which the cards show beside its own.
import {focus, pickedPeriod} from "./focus.js";
import {linked} from "./link.js";
import {keyOfPart, mean} from "./model.js";
import {periodBefore} from "./recording.js";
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
