// The cards with heat maps: CPUs by time, and a histogram's buckets by time.
import {compared, sameMetric} from "./before.js";
import {Card, durationsOf} from "./cards.js";
import {make, palette, setChoices, setText} from "./dom.js";
import {chosenSpan, focus, periodOf, shownSpan, showsPickedRange, startOf, wholeSpan} from "./focus.js";
import {isBusyTime, queryOf, formatValue, formatSize, nameOfPeriod, symbolOf, titleOf, unitOf} from "./format.js";
import {link, linked} from "./link.js";
import {highest, mean, peakOf, quantile} from "./model.js";

/**
 * @typedef {import("./model.js").History} History
 * @typedef {import("./model.js").Metric} Metric
 * @typedef {import("./model.js").Values} Values
 * @typedef {{values: Values, label: string, cpu?: import("./model.js").Cpu}} Row Its values give the colours.
 */

const SHADES = 128;
/** dygraphs drops a point or a label that is on the very edge. */
const TOP_ROOM = 0.001;
/** A single outlier must be seen beside a bucket with millions. */
const LEAST_HEAT = 0.3;
const AXIS_PIXELS = 18;
const QUANTILES = [0.5, 0.9, 0.99, 0.999];

/** The theme's colours, blended into pixels. */
function makeShades() {
  const stops = palette("--heat").map(hex => [1, 3, 5].map(at => parseInt(hex.slice(at, at + 2), 16)));
  const bytes = new Uint8ClampedArray(4 * SHADES).fill(255);
  for (let shade = 0; shade < SHADES; shade++) {
    const place = shade / SHADES * (stops.length - 1);
    const [from, to] = stops.slice(Math.floor(place));
    bytes.set(from.map((channel, i) => channel + (to[i] - channel) * (place % 1)), 4 * shade);
  }
  return new Uint32Array(bytes.buffer);
}

/**
 * One column for each pixel, with the first row at the bottom. Where points share a pixel it has the
 * highest, so that none hides a spike. What was not measured stays clear.
 * @param {Row[]} rows @param {(value: number) => number} heatOf From 0 to 1. @param {Dygraph} graph
 */
function makePicture(rows, heatOf, graph) {
  const area = graph.getArea();
  const width = Math.max(Math.ceil(area.w), 1);
  /** @param {number} time */
  const xOf = time => Math.min(Math.max(Math.round(graph.toDomXCoord(time) - area.x), 0), width);
  const columns = focus.times.map((time, i) => {
    const left = Math.min(xOf(startOf(i)), width - 1);
    return [left, Math.max(xOf(time), left + 1)];
  });
  const picture = make("canvas", {width, height: rows.length});
  const image = new ImageData(width, rows.length);
  const pixels = new Uint32Array(image.data.buffer);
  const shades = makeShades();
  for (const [y, {values}] of rows.entries()) {
    const levels = new Int16Array(width).fill(-1);
    for (const [i, [left, right]] of columns.entries()) {
      const value = values[i] ?? null;
      const level = value === null ? -1 : value > 0 ? Math.round(heatOf(value) * (SHADES - 1)) : 0;
      for (let x = left; x < right; x++)
        levels[x] = Math.max(levels[x], level);
    }
    pixels.set(Array.from(levels, level => shades[level] ?? 0), (rows.length - 1 - y) * width);
  }
  picture.getContext("2d")?.putImageData(image, 0, 0);
  return picture;
}

/** @param {CanvasRenderingContext2D} context @param {HTMLCanvasElement} picture @param {Dygraph} graph */
function paintPicture(context, picture, graph) {
  const area = graph.getArea();
  context.imageSmoothingEnabled = false;
  context.drawImage(picture, area.x, area.y, picture.width, area.h);
  context.fillStyle = palette("--card")[0];
  if (area.h / picture.height >= 8)
    for (let row = 1; row < picture.height; row++)
      context.fillRect(area.x, Math.round(area.y + row * area.h / picture.height), area.w, 1);
}

class HeatCard extends Card {
  /** @param {string} title */
  constructor(title) {
    super(title);
    this.facts = make("span", {className: "facts"});
    this.ramp = make("i");
    this.most = make("span");
    this.body.after(make("div", {className: "foot"}, this.facts,
      make("span", {className: "scale"}, "0", this.ramp, this.most)));
    /**
     * From the bottom.
     * @type {Row[]}
     */
    this.rows = [];
  }

  /**
   * @param {(share: number, most: number) => number} heatOf
   * @param {number} labelAt Where in its row a label stands, from 0 to 1.
   * @param {() => {values: Values, colour: string}[]} makeLines Their values are in units of rows.
   */
  drawRows(heatOf, labelAt, makeLines) {
    const {rows} = this;
    const most = highest(rows);
    /** @type {(from: number, to: number, pixels: number) => object[]} */
    const ticker = (_from, _to, pixels) => {
      const step = 2 ** Math.max(0, Math.ceil(Math.log2(rows.length * 18 / pixels)));
      return rows.map((row, i) => ({v: i + labelAt, label: row.label}))
        .filter((_, i) => (rows.length - 1 - i) % step === 0);
    };
    this.ramp.style.background = `linear-gradient(to right, ${palette("--heat")})`;
    this.plot.draw(() => ({
      lines: makeLines(),
      yAxis: {ticker, valueRange: [0, Math.max(rows.length, 1) + TOP_ROOM], drawGrid: false, axisLabelWidth: 46},
      underlay: (context, graph) => {
        if (rows.length > 0)
          paintPicture(context, makePicture(rows, value => heatOf(value, most), graph), graph);
      },
      options: {strokeWidth: 1.5, pointSize: 1},
    }));
    return most;
  }

  /** @returns {Row | undefined} */
  pointedRow() {
    return this.rows[Math.floor(this.plot.pointedY ?? -1)];
  }

  /** @param {[string, string][]} facts */
  showFacts(facts) {
    this.facts.replaceChildren(...facts.flatMap(([name, value], i) =>
      [i > 0 ? "\u2003" : "", make("span", {}, `${name} `, make("b", {}, value))]));
  }
}

export class CpuCard extends HeatCard {
  /** @param {string} title */
  constructor(title) {
    super(title);
    this.choice = make("select", {id: "cpu-metric", ariaLabel: "What the heat map shows"});
    this.statistic = make("select", {id: "cpu-statistic", ariaLabel: "What a colour stands for"},
      new Option("highest tick", ""), new Option("mean", "mean"));
    this.heading.append(" ", this.choice, " ", this.statistic);
  }

  /** @param {History} history @param {Metric} metric */
  draw(history, metric) {
    setChoices(this.choice, [...new Map(history.metrics.filter(other => other.per_cpu)
      .map(other => [other.name, titleOf(other)]))]);
    this.statistic.hidden = !focus.isCoarse;
    this.statistic.value = linked("heat") === "mean" ? "mean" : "";
    this.statistic.onchange = () => {
      link({heat: this.statistic.value});
      this.draw(history, metric);
    };
    this.choice.value = metric.name;
    this.label(metric, queryOf(metric, ["cpu"]));
    this.rows = (metric.cpus ?? []).map(cpu =>
      ({cpu, values: this.statistic.value ? cpu.values : cpu.max ?? cpu.values, label: `CPU ${Number(cpu.cpu)}`}))
      .reverse();
    const {length} = this.rows;
    const rowPixels = Math.max(1, Math.min(28, Math.floor(300 / length)));
    this.plot.element.style.minHeight = `${AXIS_PIXELS + length * rowPixels}px`;
    // Busy time has a fixed scale, on which an idle host looks idle. Other metrics have no upper
    // limit, and on a linear scale one burst would leave all else the same colour.
    const isShare = isBusyTime(metric);
    const most = this.drawRows((value, top) => isShare ? Math.min(value, 1) : Math.sqrt(value / top),
      0.5, () => [{values: history.times.map(() => null), colour: "#000"}]);
    setText(this.most, isShare ? "100%" : `${formatValue(most, unitOf(metric))}, root scale`);
  }

  /** @param {number | null} value @param {Metric} metric */
  format(value, metric) {
    return isBusyTime(metric) ? value?.toFixed(2) ?? "\u2013" : super.format(value, metric);
  }

  read() {
    super.read();
    const {metric, rows} = this;
    if (!metric)
      return;
    const span = shownSpan();
    const unit = isBusyTime(metric) ? "%" : unitOf(metric);
    if (isBusyTime(metric)) {
      setText(this.digits, this.format(mean(metric.values, durationsOf(metric), span), metric));
      setText(this.unit, "CPUs busy");
    }
    const means = rows.map(row => mean(row.cpu?.values ?? [], durationsOf(metric), span));
    const top = Math.max(0, ...means.map(value => value ?? 0));
    const pointed = this.pointedRow();
    const row = pointed ?? (top > 0 ? rows[means.lastIndexOf(top)] : undefined);
    /** @type {[string, string][]} */
    const facts = row
      ? [[pointed ? row.label : `Highest: ${row.label} at`, formatValue(means[rows.indexOf(row)], unit)]] : [];
    if (focus.isCoarse) {
      const among = pointed ? [pointed] : rows;
      const peaks = among.map(({cpu}) => (cpu && peakOf(cpu, span)?.value) ?? -Infinity);
      const peak = Math.max(...peaks);
      if (peak > -Infinity)
        facts.push([pointed ? "peak" : `peak: ${among[peaks.lastIndexOf(peak)].label} at`, formatValue(peak, unit)]);
    }
    this.showFacts(facts);
  }
}

export class HistogramCard extends HeatCard {
  /** @param {string} title */
  constructor(title) {
    super(title);
    /**
     * The upper bound of each row.
     * @type {number[]}
     */
    this.bounds = [];
    this.period = make("span", {className: "period"});
    this.facts.after(this.period);
  }

  /** @param {History} history @param {Metric} metric */
  draw(history, metric) {
    this.label(metric, `histogram_quantile(0.99, sum by (instance, le) (rate(${metric.name}_bucket[1m])))`);
    const buckets = metric.buckets ?? [];
    const symbol = symbolOf(metric);
    const used = buckets.map(bucket => bucket.le).filter(bound => bound > 0);
    const bounds = this.bounds = buckets[0]?.le === 0 ? [0] : [];
    const firstPositive = bounds.length;
    for (let bound = used[0]; bound <= used[used.length - 1]; bound *= 2)
      bounds.push(bound);

    // A bucket that is new to the page was empty wherever the histogram was measured.
    this.rows = bounds.map(bound => {
      const bucket = buckets.find(({le}) => le === bound);
      const counts = bucket?.max ?? bucket?.values ?? [];
      const values = metric.values.map((rate, i) => rate === null ? null : counts[i] ?? 0);
      return {label: formatSize(bound, symbol), values};
    });
    /** @param {number} share */
    const line = share => history.times.map((_, i) => {
      const value = quantile(buckets, [i, i], share, symbol !== "s");
      return value === null ? null : value === 0 ? 0.5 : firstPositive + 1 + Math.log2(value / used[0]);
    });
    /** @type {(value: number, top: number) => number} */
    const heatOf = (value, top) => LEAST_HEAT + (1 - LEAST_HEAT) * Math.log1p(value) / Math.log1p(top);
    const most = this.drawRows(heatOf, 1, () => [
      {values: line(0.5), colour: palette("--median")[0]},
      {values: line(0.99), colour: palette("--tail")[0]},
    ]);
    setText(this.most, `${formatValue(most, "")} ${focus.isCoarse ? "in the busiest" : "a"} tick, log scale`);
  }

  read() {
    super.read();
    if (!this.metric)
      return;
    const buckets = this.metric.buckets ?? [];
    const symbol = symbolOf(this.metric);
    /** @type {import("./model.js").Span} */
    const span = chosenSpan() ?? wholeSpan();
    this.showFacts(QUANTILES.map(share =>
      [`p${Number((100 * share).toFixed(1))}`, formatSize(quantile(buckets, span, share, symbol !== "s"), symbol)]));
    const earlier = showsPickedRange() ? sameMetric(compared.before, this.metric) : undefined;
    /** @param {number} share */
    const before = share => formatSize(
      quantile(earlier?.buckets ?? [], [0, (earlier?.values.length ?? 0) - 1], share, symbol !== "s"), symbol);
    setText(this.period, focus.window
      ? earlier ? `before: p50 ${before(0.5)}, p99 ${before(0.99)}` : ""
      : `over ${nameOfPeriod(periodOf(span))}`);
    // These two values double as the legend of the quantile lines.
    const values = this.facts.querySelectorAll("b");
    values[0].className = "median";
    values[2].className = "tail";
  }
}
