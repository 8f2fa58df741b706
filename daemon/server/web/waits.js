// The waits of each victim by culprit. The history has only the busiest pairs, so the page reads all
// of them from /metrics.json, and remembers what it has read. A recording is asked for all pairs.
import {nameOfContainer} from "./format.js";
import {SLACK_SECONDS, mean, periodOfHistory} from "./model.js";

/**
 * @typedef {import("./model.js").Metric} Metric
 * @typedef {{labels: Record<string, string>, value: number, rate?: number}} Series
 * @typedef {object} Snapshot
 * @property {number} time
 * @property {number} interval_seconds
 * @property {{name: string, series: Series[]}[]} metrics
 *
 * @typedef {{victim: string, culprit: string, total: number}} Pair
 * @typedef {{start: number, end: number, pairs: Pair[], seconds: number[]}} Period
 * @typedef {{start: number, end: number, victims: Map<string, Map<string, number>>}} Waits
 *   For each victim and culprit, the seconds of waiting per second.
 */

/** After a longer pause between two snapshots, the time between them is left out. */
const MAX_PAUSE_SECONDS = 5;

class WaitLog {
  constructor() {
    this.time = 0;
    /** @type {Map<string, Pair>} */
    this.pairs = new Map();
    /** @type {Period[]} */
    this.periods = [];
  }

  /** @param {Snapshot} snapshot @param {Series[]} all @param {number} oldest The first time to keep. */
  add({time, interval_seconds: interval}, all, oldest) {
    if (time === this.time)
      return;
    const follows = time > this.time && time - this.time <= Math.max(MAX_PAUSE_SECONDS, 2.5 * interval);
    /** @type {Period} */
    const period = {start: follows ? this.time : time - interval, end: time, pairs: [], seconds: []};
    const former = this.pairs;
    this.pairs = new Map();
    for (const {labels, value, rate} of all) {
      const key = JSON.stringify(labels);
      const pair = former.get(key) ?? {victim: victimOf(labels), culprit: labels.culprit, total: 0};
      // The first total above 0 may hold waits from long ago, such as those of a container without a name.
      const continues = follows && pair.total > 0 && value >= pair.total;
      period.seconds.push(continues ? value - pair.total : (rate ?? 0) * interval);
      period.pairs.push(pair);
      pair.total = value;
      this.pairs.set(key, pair);
    }
    this.time = time;
    this.periods = this.periods.filter(({end}) => end >= oldest && end < time);
    if (all.some(series => series.rate !== undefined))
      this.periods.push(period);
  }

  /**
   * The mean over the periods that overlap these times, or null if none does.
   * @param {number} from @param {number} to @returns {Waits | null}
   */
  mean(from, to) {
    const periods = this.periods.filter(({start, end}) => end > from + SLACK_SECONDS && start < to - SLACK_SECONDS);
    if (periods.length === 0)
      return null;
    const length = periods.reduce((sum, {start, end}) => sum + end - start, 0);
    /** @type {Waits["victims"]} */
    const victims = new Map();
    for (const {pairs, seconds} of periods)
      for (const [i, {victim, culprit}] of pairs.entries()) {
        const culprits = victims.get(victim) ?? new Map();
        if (seconds[i] > 0)
          victims.set(victim, culprits.set(culprit, (culprits.get(culprit) ?? 0) + seconds[i] / length));
      }
    return {start: periods[0].start, end: periods[periods.length - 1].end, victims};
  }
}

/**
 * By the id of the metric.
 * @type {Map<string, WaitLog>}
 */
let logs = new Map();

/**
 * Whether it is a counter with `by = culprit`.
 * @param {Metric} metric
 */
export function hasCulprits({type, unit, parts = []}) {
  return type === "counter" && unit === "seconds" &&
    parts.some(({labels}) => "cgroup" in labels || "container_id" in labels) &&
    parts.some(({labels}) => "culprit" in labels);
}

/** @param {Record<string, string>} labels */
const victimOf = labels => nameOfContainer(labels) ?? labels.cgroup ?? "";

/**
 * The waits in a recorded range, or null if the metric was not measured in it.
 * @param {import("./model.js").History | null} history @param {Metric} metric @returns {Waits | null}
 */
export function recordedWaits(history, {id}) {
  const metric = history?.metrics.find(other => other.id === id);
  if (!history || !metric?.values.some(value => value !== null))
    return null;
  /** @type {Waits["victims"]} */
  const victims = new Map();
  const {times, durations = [0]} = history;
  for (const {labels, values} of metric.parts ?? []) {
    const value = mean(metric.values.map((total, i) => total === null ? null : values[i] ?? 0),
      metric.measured ?? durations, [0, times.length - 1]);
    const culprits = victims.get(victimOf(labels)) ?? new Map();
    if (value)
      victims.set(victimOf(labels), culprits.set(labels.culprit, (culprits.get(labels.culprit) ?? 0) + value));
  }
  const {from, to} = periodOfHistory(history);
  return {start: from, end: to, victims};
}

/** @param {Metric[]} metrics @param {Snapshot} snapshot @param {number} oldest */
export function recordWaits(metrics, snapshot, oldest) {
  logs = new Map(metrics.map(({id}) => [id, logs.get(id) ?? new WaitLog()]));
  for (const {id, name} of metrics)
    logs.get(id)?.add(snapshot, snapshot.metrics.find(metric => metric.name === name)?.series ?? [], oldest);
}

/** @param {Metric} metric @param {number} from @param {number} to */
export function waitsOf(metric, from, to) {
  return logs.get(metric.id)?.mean(from, to) ?? null;
}

/** @param {Metric} metric */
export function victimsOf(metric) {
  return [...new Set([...logs.get(metric.id)?.pairs.values() ?? []].map(pair => pair.victim))];
}
