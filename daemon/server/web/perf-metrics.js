// The values and thresholds of [metrics] sections. The history has only the mean of a metric's series,
// so the page reads each series from /metrics.json, and remembers those of the labels that it shows.
import {focus, indexAt} from "./focus.js";
import {namesOfParts} from "./format.js";
import {SLACK_SECONDS} from "./model.js";

/**
 * @typedef {import("./model.js").Metric} Metric
 * @typedef {import("./waits.js").Snapshot} Snapshot
 * @typedef {Record<string, string>} Labels
 * @typedef {{value: number, isPastThreshold: boolean}} Reading
 * @typedef {{time: number, readings: Map<string, Reading>}} Moment The readings by metric name.
 */

const THRESHOLDS = "pmud_metric_threshold_exceeded";

/** @param {Labels} labels */
const keyOf = labels => JSON.stringify(Object.entries(labels).sort());

export class SectionReadings {
  constructor() {
    /**
     * The label sets that the section has had, by their keys.
     * @type {Map<string, Labels>}
     */
    this.places = new Map();
    /** The key of the one that is shown. */
    this.place = "";
    /** @type {Moment[]} */
    this.moments = [];
    /**
     * The last snapshot's series, by metric name and then by key.
     * @type {Map<string, Map<string, Reading>>}
     */
    this.latest = new Map();
  }

  /** @param {Metric[]} metrics @param {Snapshot} snapshot @param {number} oldest The first time to keep. */
  add(metrics, {time, metrics: families}, oldest) {
    const series = new Map(families.map(family => [family.name, family.series]));
    const past = new Set((series.get(THRESHOLDS) ?? []).filter(({value}) => value > 0)
      .map(({labels: {metric, ...labels}}) => metric + keyOf(labels)));
    const shown = this.places.get(this.place);
    this.places = new Map();
    this.latest = new Map(metrics.map(({name}) => [name, new Map((series.get(name) ?? []).map(({labels, value}) => {
      const key = keyOf(labels);
      this.places.set(key, labels);
      return [key, {value, isPastThreshold: past.has(name + key)}];
    }))]));
    // A cgroup without counts has no values for a while. It stays chosen.
    if (shown)
      this.places.set(this.place, shown);
    else
      this.place = [...this.places.keys()][0] ?? "";
    this.moments = this.moments.filter(moment => moment.time >= oldest && moment.time < time);
    this.moments.push(this.momentAt(time));
  }

  /** @param {number} time @returns {Moment} */
  momentAt(time) {
    const readings = new Map();
    for (const [name, byPlace] of this.latest)
      if (byPlace.has(this.place))
        readings.set(name, byPlace.get(this.place));
    return {time, readings};
  }

  /** @param {string} place */
  choose(place) {
    this.place = place;
    this.moments = this.moments.slice(-1).map(({time}) => this.momentAt(time));
  }

  /** @returns {[string, string][]} */
  choices() {
    const names = namesOfParts([...this.places.values()].map(labels => ({labels})));
    return [...this.places.keys()].map((key, i) => [key, names[i] || "the host"]);
  }

  /**
   * Whether the metric has series, but only for another type of core than the one that is shown.
   * @param {string} name
   */
  isOfOtherPmu(name) {
    const pmus = [...this.latest.get(name)?.keys() ?? []].map(key => this.places.get(key)?.pmu);
    return pmus.length > 0 && !pmus.includes(this.places.get(this.place)?.pmu);
  }

  /**
   * The mean after one time and up to another, or the last reading without them. It is past the
   * threshold if it was for most of that time.
   * @param {string} name @param {[number, number] | null} times @returns {Reading | null}
   */
  mean(name, times) {
    const moments = !times ? this.moments.slice(-1)
      : this.moments.filter(({time}) => time > times[0] + SLACK_SECONDS && time < times[1] + SLACK_SECONDS);
    let seconds = 0;
    let total = 0;
    let secondsPast = 0;
    for (const {time, readings} of moments) {
      const reading = readings.get(name);
      if (!reading)
        continue;
      const length = Math.max(focus.durations[indexAt(time - SLACK_SECONDS)], SLACK_SECONDS);
      seconds += length;
      total += reading.value * length;
      secondsPast += reading.isPastThreshold ? length : 0;
    }
    return seconds === 0 ? null : {value: total / seconds, isPastThreshold: secondsPast > seconds / 2};
  }

  /**
   * How many of the metric's series are past its threshold now.
   * @param {string} name
   */
  countPastThreshold(name) {
    return [...this.latest.get(name)?.values() ?? []].filter(reading => reading.isPastThreshold).length;
  }
}

/** @type {Map<string, SectionReadings>} */
let sections = new Map();

/** @param {Metric[]} metrics @param {Snapshot} snapshot @param {number} oldest */
export function recordPerfMetrics(metrics, snapshot, oldest) {
  const names = new Set(metrics.map(metric => metric.section));
  sections = new Map([...names].map(name => [name, readingsOf(name)]));
  for (const [name, readings] of sections)
    readings.add(metrics.filter(metric => metric.section === name), snapshot, oldest);
}

/** @param {string} section */
export function readingsOf(section) {
  return sections.get(section) ?? new SectionReadings();
}
