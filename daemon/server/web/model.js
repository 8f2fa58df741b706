// The page's data: successive responses of /history.json joined together, and statistics over them.

/**
 * @typedef {(number | null)[]} Values One for each time. Null was not measured.
 * @typedef {{values: Values, max?: Values, min?: Values}} Row Where a point is several ticks, their mean and extremes.
 * @typedef {Row & {labels: Record<string, string>, id?: string}} Part
 * @typedef {Row & {le: number}} Bucket Its values are the hits in each point.
 * @typedef {Row & {cpu: number}} Cpu
 * @typedef {{event: string, reason: string, message: string}} Failure
 * @typedef {{name: string, up: boolean, coverage?: number, failures: Failure[]}} Section
 * @typedef {{name: string, over_seconds?: number}} Trace
 * @typedef {{name: string, location?: string, events?: string, cgroups?: string, containers?: string}} Definition
 * @typedef {{from?: number | null, to?: number | null, what: string, cause: string}} Missing
 *
 * @typedef {object} Metric
 * @property {string} name
 * @property {string} section
 * @property {"counter" | "gauge" | "histogram"} type
 * @property {string} unit
 * @property {string} help
 * @property {string} id
 * @property {number} series
 * @property {boolean} per_cpu
 * @property {Values} values
 * @property {Values} [max]
 * @property {Values} [min]
 * @property {number[]} [measured] The seconds that each value covers, if those are not the history's durations.
 * @property {{name: string, parent: string | null, level: number | null, unit: string}} [metric] One of perf's.
 * @property {Part[]} [parts]
 * @property {Part[]} [former_parts] join() moves them into `parts`.
 * @property {Bucket[]} [buckets]
 * @property {Cpu[]} [cpus]
 *
 * @typedef {object} History
 * @property {string} pmud_version
 * @property {number} start_time
 * @property {number} interval_seconds
 * @property {number} length
 * @property {number} next_tick
 * @property {boolean} reload_failed
 * @property {string} [reload_error]
 * @property {Definition[]} definitions
 * @property {number[]} times
 * @property {string[]} profiles
 * @property {Trace[]} traces
 * @property {Section[]} sections
 * @property {Metric[]} metrics
 * @property {"rolling" | "file"} [recording]
 * @property {number} [step_seconds] This and the rest are only in a recorded range. With 0, each point is one tick.
 * @property {number} [from] When the first point begins.
 * @property {number[]} [durations] The seconds of ticks in each point. A gap has 0.
 * @property {import("./recording.js").Mark[]} [marks]
 * @property {Missing[]} [missing]
 *
 * @typedef {[number, number]} Span The indexes of a first and a last time.
 */

/** Times are rounded to this, so two may be equal. */
const MIN_TICK_SECONDS = 0.001;
/** Two such times that differ by no more than this may be the same. */
export const SLACK_SECONDS = 0.002;

/** @param {History} history @param {string} section @returns {Definition} */
export function definitionOf(history, section) {
  return history.definitions.find(({name}) => name === section) ?? {name: section};
}

/**
 * The metric for the CPU heat map. The default is the first per-CPU one, for which the daemon keeps
 * the longest history.
 * @param {History} history @param {string} wanted
 */
export function chooseCpus({metrics}, wanted) {
  const choices = metrics.filter(metric => metric.per_cpu).map(metric => metric.name);
  return choices.includes(wanted) ? wanted : choices[0] ?? "";
}

/**
 * From the start of its first point to the end of its last. It must have one.
 * @param {History} history
 */
export function periodOfHistory({from, times}) {
  return {from: from ?? times[0] - lengthOf(times, 0), to: times[times.length - 1]};
}

/** @param {Part} part */
export function keyOfPart(part) {
  return JSON.stringify(part.id ?? part.labels);
}

/**
 * Makes one part of all the rows that a label set has had.
 * @param {Metric} metric
 */
function mergeFormerParts(metric) {
  if (!metric.parts)
    return;
  const parts = new Map(metric.parts.map(part => [keyOfPart(part), part]));
  for (const former of metric.former_parts ?? []) {
    const later = parts.get(keyOfPart(former))?.values;
    parts.set(keyOfPart(former), {...former, values: former.values.map((value, i) => value ?? later?.[i] ?? null)});
  }
  metric.parts = [...parts.values()];
  delete metric.former_parts;
}

/** @param {Metric} metric @returns {[string, {values: Values}][]} */
function rowsOf(metric) {
  /** @type {(key: unknown, row: {values: Values}) => [string, {values: Values}]} */
  const entry = (key, row) => [metric.id + JSON.stringify(key), row];
  return [
    entry("total", metric),
    ...(metric.parts ?? []).map(part => entry(keyOfPart(part), part)),
    ...(metric.buckets ?? []).map(bucket => entry(["le", bucket.le], bucket)),
    ...(metric.cpus ?? []).map(cpu => entry(["cpu", cpu.cpu], cpu)),
  ];
}

/**
 * How many of the last times are in order. The clock may have been set back.
 * @param {number[]} times
 */
function countInOrder(times) {
  let first = Math.max(times.length - 1, 0);
  while (first > 0 && times[first - 1] <= times[first])
    first--;
  return times.length - first;
}

/** @param {Values} values @param {number} length */
function padStart(values, length) {
  return values.length >= length ? values.slice(values.length - length)
    : Array(length - values.length).fill(null).concat(values);
}

/**
 * Prepends the earlier history to each row of a response, and pads each row to one value per time.
 * @param {History | null} known
 * @param {History} answer
 */
export function join(known, answer) {
  const nNew = answer.times.length;
  const before = known?.start_time === answer.start_time && known.next_tick === answer.next_tick - nNew
    ? known : null;
  const oldRows = new Map(before?.metrics.flatMap(rowsOf));
  const times = (before?.times ?? []).concat(answer.times);
  const length = Math.min(countInOrder(times), answer.length);

  answer.metrics.forEach(mergeFormerParts);
  answer.times = times.slice(times.length - length);
  for (const [key, row] of answer.metrics.flatMap(rowsOf))
    row.values = padStart((oldRows.get(key)?.values ?? []).concat(padStart(row.values, nNew)), length);
  return answer;
}

/**
 * Gives the known history the CPUs' rows of a later response, without that one's new ticks.
 * @param {History} known @param {History} answer
 */
export function takeCpus(known, answer) {
  const nNew = answer.start_time === known.start_time ? answer.next_tick - known.next_tick : Infinity;
  for (const metric of known.metrics)
    metric.cpus = answer.metrics.find(({id}) => id === metric.id)?.cpus?.map(({cpu, values}) =>
      ({cpu, values: padStart(values.slice(0, Math.max(values.length - nNew, 0)), known.times.length)}));
}

/**
 * The seconds that a tick's values cover: the time since the previous tick. Where that is not known,
 * it is taken to be the shorter of the next two, of which one may be a stall.
 * @param {number[]} times @param {number} index
 */
export function lengthOf(times, index) {
  if (index > 0)
    return times[index] - times[index - 1];
  return times.length < 2 ? 0 : Math.min(times[1] - times[0], (times[2] ?? Infinity) - times[1]);
}

/**
 * The mean over the time that was measured. A long tick weighs more than a short one.
 * @param {Values} values @param {number[]} durations @param {Span} span
 */
export function mean(values, durations, [first, last]) {
  let total = 0;
  let seconds = 0;
  for (let i = first; i <= last; i++) {
    const value = values[i] ?? null;
    if (value === null)
      continue;
    const length = Math.max(durations[i], MIN_TICK_SECONDS);
    total += value * length;
    seconds += length;
  }
  return seconds > 0 ? total / seconds : null;
}

/**
 * What rates add up to, and the seconds in which they were measured.
 * @param {Values} rates @param {number[]} durations @param {Span} span
 */
export function amountOf(rates, durations, span) {
  return {
    amount: sum(rates.map((rate, i) => (rate ?? 0) * durations[i]), span),
    seconds: sum(rates.map((rate, i) => rate === null ? 0 : durations[i]), span),
  };
}

/** @param {Values} values @param {Span} span */
export function sum(values, [first, last]) {
  return values.slice(first, last + 1).reduce((/** @type {number} */ total, value) => total + (value ?? 0), 0);
}

/**
 * The point that has the highest tick, and that tick's value.
 * @param {Row} row @param {Span} span
 */
export function peakOf(row, [first, last]) {
  const values = row.max ?? row.values;
  let peak = null;
  for (let index = first; index <= last; index++) {
    const value = values[index] ?? null;
    if (value !== null && (!peak || value > peak.value))
      peak = {index, value};
  }
  return peak;
}

/** @param {Row[]} rows */
export function highest(rows) {
  let most = 0;
  for (const row of rows)
    for (const value of row.max ?? row.values)
      most = Math.max(most, value ?? 0);
  return most;
}

/**
 * Within a bucket, values are taken to be spread evenly on a log scale, as the daemon takes them.
 * @param {Bucket[]} buckets @param {Span} span @param {number} share
 * @param {boolean} areWhole The values are integers, so the bucket that ends at 1 holds only 1.
 */
export function quantile(buckets, span, share, areWhole) {
  const counts = buckets.map(bucket => sum(bucket.values, span));
  let rank = share * counts.reduce((a, b) => a + b, 0);
  for (const [i, count] of counts.entries()) {
    if (count > 0 && rank <= count)
      return areWhole && buckets[i].le === 1 ? 1 : buckets[i].le * 2 ** (rank / count - 1);
    rank -= count;
  }
  return null;
}
