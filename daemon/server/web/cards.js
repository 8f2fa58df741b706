// The cards with line charts. draw() runs after each tick. read() updates the numbers, and also runs
// whenever the cursor or the selected range moves.
import {meanBefore} from "./before.js";
import {rank} from "./breakdown.js";
import {make, palette, setText} from "./dom.js";
import {focus, periodOf, shownSpan, showsPickedRange} from "./focus.js";
import {dateAndClock, dateClockAndZone, formatValue, nameOfPart, namesOfParts, printable, queryOf, split, symbolOf,
        titleOf, unitOf} from "./format.js";
import {amountOf, keyOfPart, mean, peakOf} from "./model.js";
import {savePicture} from "./picture.js";
import {Plot} from "./plot.js";
import {recording, runAt} from "./recording.js";
import {showWindow, windowAround} from "./zoom.js";

/**
 * @typedef {import("./model.js").History} History
 * @typedef {import("./model.js").Metric} Metric
 * @typedef {import("./model.js").Row} Row
 * @typedef {Row & {name: string, title: string, colour: string, isInner?: boolean, before?: () => number | null}} Entry
 */

/** @param {string} unit */
function valueAxis(unit) {
  return {
    includeZero: true,
    pixelsPerLabel: 26,
    axisLabelFormatter: (/** @type {number} */ value) =>
      value === 0 ? "0" : formatValue(value, unit.replace(/\/s$/, "")),
  };
}

/** @param {Row} row @returns {Row} */
const rowOf = ({values, max, min}) => ({values, max, min});

/**
 * The seconds that each of a metric's values covers.
 * @param {Metric} metric
 */
export const durationsOf = metric => metric.measured ?? focus.durations;

/**
 * A counter's increase, or a histogram's hits. It is a lower bound if a part of the time was not measured.
 * @param {Metric} metric @param {import("./model.js").Span} span
 */
function describeTotal(metric, span) {
  const {amount, seconds} = amountOf(metric.values, durationsOf(metric), span);
  const {from, to} = periodOf(span);
  return metric.type === "gauge" || !(seconds > 0) ? "" : `total ${to - from - seconds > focus.interval / 2
    ? "\u2265 " : ""}${formatValue(amount, metric.type === "histogram" ? "" : symbolOf(metric))}`;
}

export class Card {
  /** @param {string} title */
  constructor(title) {
    this.plot = new Plot(title);
    this.heading = make("h3", {}, title);
    this.digits = make("span");
    this.unit = make("small");
    this.help = make("p", {className: "help"});
    this.peak = make("button", {title: "Zoom to the highest tick", onclick: () => this.zoomToPeak()});
    this.before = make("span");
    this.total = make("data");
    this.beside = make("p", {className: "beside", hidden: true}, this.total, this.before, this.peak);
    this.body = make("div", {className: "body"}, this.plot.element);
    this.query = make("code");
    this.absence = make("p", {className: "absence", hidden: true});
    const save = make("button", {title: "Save this chart as a picture", onclick: () => this.save(title)}, "Save");
    this.element = make("article", {className: "card"},
      make("div", {className: "head"}, this.heading, make("span", {className: "value"}, this.digits, this.unit)),
      make("div", {className: "subhead"}, this.help, this.beside), this.absence, this.body,
      make("div", {className: "more"}, make("details", {}, make("summary", {}, "PromQL"), this.query), save));
    this.element.dataset.chart = title;
    /** @type {Metric | null} */
    this.metric = null;
  }

  /** @param {string} title */
  save(title) {
    const {from, to} = periodOf(shownSpan());
    const host = recording.kind === "file" ? printable(String(runAt(to)?.host ?? "")) : location.host;
    savePicture(this.element, `${title} ${dateAndClock(to)}`.replace(/\W+/g, "-"),
      `${host} \u00b7 numbers of ${dateAndClock(from)} \u2013 ${dateClockAndZone(to)}`);
  }

  zoomToPeak() {
    const peak = this.metric && peakOf(this.metric, shownSpan());
    if (!peak)
      return;
    const period = periodOf([peak.index, peak.index]);
    showWindow(windowAround(period), focus.isCoarse ? null : period);
  }

  /** @param {string} text Why there is no chart, or "" if there is one. */
  showAbsence(text) {
    setText(this.absence, text);
    this.absence.hidden = !text;
    this.body.hidden = Boolean(text);
  }

  /** @param {Metric} metric @param {string} query @param {string} [help] */
  label(metric, query, help = metric.help) {
    const text = metric.type === "gauge" && metric.series > 1 ? `Mean of ${metric.series} series. ${help}` : help;
    this.metric = metric;
    this.help.title = text;
    setText(this.help, text);
    setText(this.query, query);
  }

  /** @param {History} _history @param {Metric} metric */
  draw(_history, metric) {
    const only = metric.parts?.length === 1 ? [nameOfPart(metric.parts[0].labels)] : [];
    this.label(metric, queryOf(metric, []), [metric.help, ...only].join(" \u00b7 "));
    this.plot.draw(() => ({
      lines: [{...rowOf(metric), colour: palette("--series")[metric.type === "gauge" ? 2 : 0]}],
      yAxis: valueAxis(unitOf(metric)),
      options: {fillGraph: !focus.isCoarse, fillAlpha: 0.12},
    }));
  }

  read() {
    if (!this.metric)
      return;
    const span = shownSpan();
    const [digits, unit] = split(mean(this.metric.values, durationsOf(this.metric), span), unitOf(this.metric));
    setText(this.digits, digits);
    setText(this.unit, unit);
    this.readBeside(this.metric, span);
    this.plot.showFocus();
  }

  /** @param {number | null} value @param {Metric} metric */
  format(value, metric) {
    return formatValue(value, unitOf(metric));
  }

  /**
   * In a recording, the total, the time before and the highest tick stand beside the mean.
   * @param {Metric} metric @param {import("./model.js").Span} span
   */
  readBeside(metric, span) {
    this.beside.hidden = !focus.window;
    if (!focus.window)
      return;
    /** @param {number | null} value */
    const text = value => this.format(value, metric);
    const peak = focus.isCoarse || span[0] < span[1] ? peakOf(metric, span) : null;
    setText(this.peak, peak ? `peak ${text(peak.value)}` : "");
    this.peak.hidden = !peak;
    setText(this.total, describeTotal(metric, span));
    setText(this.before, showsPickedRange() ? `before ${text(meanBefore(metric))}` : "");
  }
}

/** A card whose lines are listed beside it. */
class ListCard extends Card {
  /** @param {string} title */
  constructor(title) {
    super(title);
    this.list = make("ol", {className: "ranking"});
    this.body.append(this.list);
    /** @type {Entry[]} */
    this.entries = [];
  }

  /** @param {import("./breakdown.js").Reading[]} rows @param {string} unit */
  fillList(rows, unit) {
    const isRecorded = focus.window !== null;
    /** @param {string[]} texts */
    const columns = (...texts) => isRecorded ? texts.map(text => make("small", {}, text)) : [];
    const heading = make("li", {className: "columns"}, make("span"), ...columns("before", "peak", "mean"));
    this.list.classList.toggle("recorded", isRecorded);
    this.list.replaceChildren(...isRecorded ? [heading] : [], ...rows.map(row => {
      // The highest tick of "other" cannot be told from those of the rows.
      const peak = isRecorded && (row.max || !focus.isCoarse) ? peakOf(row, shownSpan())?.value : null;
      const before = showsPickedRange() ? formatValue(row.before?.() ?? null, unit) : "";
      const swatch = make("i", {hidden: row.isInner});
      swatch.style.background = row.colour;
      return make("li", {title: row.title, className: row.isInner ? "inner" : ""},
        swatch, make("span", {}, printable(row.name)), ...columns(before, formatValue(peak ?? null, unit)),
        make("b", {}, (row.isLowerBound ? "\u2265 " : "") + formatValue(row.value, unit)));
    }));
  }
}

export class BreakdownCard extends ListCard {
  /** @param {string} title */
  constructor(title) {
    super(title);
    /**
     * By the key of a part, its index in the palette.
     * @type {Map<string, number>}
     */
    this.colours = new Map();
  }

  /**
   * A part keeps its colour, and a new one gets the least used.
   * @param {string[]} keys
   */
  assignColours(keys) {
    this.colours = new Map([...this.colours].filter(([key]) => keys.includes(key)));
    for (const key of keys.filter(other => !this.colours.has(other))) {
      const uses = palette("--series").map((_, i) => [...this.colours.values()].filter(used => used === i).length);
      this.colours.set(key, uses.indexOf(Math.min(...uses)));
    }
    return keys.map(key => palette("--series")[this.colours.get(key) ?? 0]);
  }

  /** @param {History} _history @param {Metric} metric */
  draw(_history, metric) {
    const parts = metric.parts ?? [];
    const by = [...new Set(parts.flatMap(part => Object.keys(part.labels)))];
    this.label(metric, `topk by (instance) (8, ${queryOf(metric, by)})`);
    const names = namesOfParts(parts);
    const colours = this.assignColours(parts.map(keyOfPart));
    const entries = this.entries = parts.map((part, i) => {
      const title = Object.entries(part.labels).map(([name, value]) => `${name}=${JSON.stringify(value)}`).join(", ");
      return {name: names[i], title, ...rowOf(part), colour: colours[i],
              before: () => meanBefore(metric, keyOfPart(part))};
    });
    this.plot.draw(() => ({
      lines: entries,
      yAxis: valueAxis(unitOf(metric)),
      // A label set with only one tick is a point without a line.
      options: {pointSize: 3},
    }));
  }

  read() {
    super.read();
    if (this.metric)
      this.fillList(rank(this.metric, this.entries, durationsOf(this.metric), shownSpan()), unitOf(this.metric));
  }
}

/** The level 1 metrics of the topdown preset, each with its colour and its level 2 metrics. */
const TOP_DOWN = [
  {name: "retiring", colour: 2, inner: ["light_operations", "heavy_operations"]},
  {name: "bad_speculation", colour: 3, inner: ["branch_mispredicts", "machine_clears"]},
  {name: "frontend_bound", colour: 1, inner: ["fetch_latency", "fetch_bandwidth"]},
  {name: "backend_bound", colour: 0, inner: ["memory_bound", "core_bound"]},
  {name: "smt_contention", colour: 7, inner: []},
];

/** @param {string} share */
const nameOfShare = share => `pmud_topdown_${share}_ratio`;

/** @param {Metric} metric */
export function isTopDown(metric) {
  return TOP_DOWN.some(({name, inner}) => [name, ...inner].map(nameOfShare).includes(metric.name));
}

export class TopDownCard extends ListCard {
  /** @param {History} history @param {Metric} metric Any one of the shares. */
  draw(history, metric) {
    this.entries = TOP_DOWN.flatMap(({name, colour, inner}) => [name, ...inner].flatMap(share =>
      history.metrics.filter(other => other.name === nameOfShare(share)).map(found => ({
        name: share.replace("_", " "), title: found.help, ...rowOf(found), before: () => meanBefore(found),
        colour: palette("--series")[colour], isInner: share !== name,
      }))));
    const outer = this.entries.filter(entry => !entry.isInner);
    const names = history.metrics.filter(isTopDown)
      .map(share => titleOf(share).slice("topdown_".length, -"_ratio".length));
    this.label(metric, `{__name__=~"${nameOfShare(`(${names.join("|")})`)}"}`,
      "Where the pipeline's slots go, over the window");
    // Skip ticks that lack a metric: in a stacked chart, the gap would shift the other bands.
    const isWhole = history.times.map((_, i) => outer.every(entry => entry.values[i] !== null));
    const lines = (outer.length > 0 ? outer : this.entries).map(({values, colour}) =>
      ({colour, values: values.map((value, i) => isWhole[i] ? value : null)}));
    this.plot.draw(() => ({
      lines,
      yAxis: {...valueAxis("%"), valueRange: [0, 1.05]},
      options: {stackedGraph: true, stackedGraphNaNFill: "none", fillAlpha: 0.75, strokeWidth: 1},
    }));
  }

  read() {
    const span = shownSpan();
    this.fillList(this.entries.map(entry => ({...entry, value: mean(entry.values, focus.durations, span)})), "%");
    this.plot.showFocus();
  }
}
