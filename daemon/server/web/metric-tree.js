// The cards of [metrics] sections: top-down as a tree that opens level by level, and the other metrics.
import {meanBefore} from "./before.js";
import {Card, durationsOf} from "./cards.js";
import {make, setChildren, setChoices, setText} from "./dom.js";
import {chosenSpan, focus, shownSpan, showsPickedRange, startOf} from "./focus.js";
import {formatValue, unitOf} from "./format.js";
import {mean} from "./model.js";
import {SectionReadings, readingsOf} from "./perf-metrics.js";

/**
 * @typedef {import("./model.js").History} History
 * @typedef {import("./model.js").Metric} Metric
 * @typedef {import("./perf-metrics.js").Reading} Reading
 */

const PAST_THRESHOLD = "past its threshold";

/** @param {Metric} metric */
export function isInTree(metric) {
  return Boolean(metric.metric?.level);
}

/**
 * The readings come from /metrics.json, so a recording has none.
 * @param {string} section
 */
const liveReadingsOf = section => focus.window ? new SectionReadings() : readingsOf(section);

/** A metric that is not part of top-down. */
export class PerfMetricCard extends Card {
  /** @param {string} title */
  constructor(title) {
    super(title);
    this.mark = make("mark", {hidden: true});
    this.body.after(this.mark);
  }

  /** @param {History} history @param {Metric} metric */
  draw(history, metric) {
    super.draw(history, metric);
    const count = liveReadingsOf(metric.section).countPastThreshold(metric.name);
    this.mark.hidden = count === 0;
    setText(this.mark, metric.series > 1 ? `${count} now ${PAST_THRESHOLD}` : `now ${PAST_THRESHOLD}`);
  }
}

/** One metric's row, and the list of those under it. */
class TreeRow {
  /** @param {Metric} metric @param {(row: TreeRow) => void} onChoose */
  constructor(metric, onChoose) {
    this.metric = metric;
    this.mark = make("mark", {hidden: true}, PAST_THRESHOLD);
    this.bar = make("i");
    this.value = make("b");
    this.before = make("small");
    this.button = make("button", {}, make("span", {}, metric.metric?.name ?? ""), this.mark, this.before, this.bar,
      this.value);
    this.children = make("ul", {hidden: true});
    this.element = make("li", {}, this.button, this.children);
    this.button.onclick = () => {
      this.open(this.children.hidden);
      onChoose(this);
    };
    this.button.onkeydown = ({key}) => {
      if (key === "ArrowRight" || key === "ArrowLeft")
        this.open(key === "ArrowRight");
    };
  }

  /** @param {boolean} isOpen */
  open(isOpen) {
    const hasChildren = this.children.childElementCount > 0;
    this.children.hidden = !isOpen || !hasChildren;
    this.button.ariaExpanded = hasChildren ? String(isOpen) : null;
  }

  /** @param {Reading | null} reading */
  show(reading) {
    const unit = unitOf(this.metric);
    setText(this.value, formatValue(reading?.value ?? null, unit));
    setText(this.before, showsPickedRange() ? `before ${formatValue(meanBefore(this.metric), unit)}` : "");
    this.mark.hidden = !reading?.isPastThreshold;
    this.bar.style.setProperty("--share", String(unit === "%" ? reading?.value ?? 0 : 0));
  }
}

export class MetricTreeCard extends Card {
  /** @param {string} title */
  constructor(title) {
    super(title);
    this.places = make("select", {ariaLabel: "Series"});
    this.places.onchange = () => {
      readingsOf(this.section).choose(this.places.value);
      this.redraw();
    };
    this.heading.append(this.places);
    this.roots = make("ul", {className: "tree"});
    this.chartName = make("code");
    this.note = make("p", {className: "note"},
      "These are the means of all series. A single series, and the thresholds, are shown only while the page is live.");
    this.body.before(this.note);
    this.body.prepend(this.roots);
    this.body.append(make("div", {className: "chosen"}, this.chartName, this.help, this.plot.element));
    /**
     * By the id of the metric.
     * @type {Map<string, TreeRow>}
     */
    this.rows = new Map();
    this.section = "";
    this.chosenId = "";
    this.redraw = () => {};
  }

  /** @param {Metric[]} metrics */
  arrange(metrics) {
    this.rows = new Map(metrics.map(metric => [metric.id, this.rows.get(metric.id) ?? new TreeRow(metric, row => {
      this.chosenId = row.metric.id;
      this.redraw();
    })]));
    const rows = [...this.rows.values()];
    for (const metric of metrics)
      Object.assign(this.rows.get(metric.id) ?? {}, {metric});
    const names = new Set(metrics.map(({metric}) => metric?.name));
    /** @param {(parent: string) => boolean} isWanted */
    const under = isWanted => rows.filter(row => isWanted(row.metric.metric?.parent ?? "")).map(row => row.element);
    // A metric whose parent the section lacks stands at the top.
    setChildren(this.roots, under(parent => !names.has(parent)));
    for (const row of rows) {
      setChildren(row.children, under(parent => parent === row.metric.metric?.name));
      row.open(!row.children.hidden);
    }
  }

  /** @param {History} history @param {Metric} metric Any one of the tree's metrics. */
  draw(history, metric) {
    this.section = metric.section;
    this.redraw = () => {
      this.draw(history, metric);
      this.read();
    };
    const readings = liveReadingsOf(this.section);
    const choices = readings.choices();
    setChoices(this.places, choices);
    this.places.value = readings.place;
    this.places.hidden = choices.length < 2;
    this.note.hidden = !focus.window;

    const metrics = history.metrics.filter(other =>
      other.section === this.section && isInTree(other) && !readings.isOfOtherPmu(other.name));
    this.arrange(metrics);
    const chosen = metrics.find(({id}) => id === this.chosenId) ??
      metrics.find(other => other.metric?.level === 1) ?? metric;
    for (const [id, row] of this.rows)
      row.button.ariaCurrent = String(id === chosen.id);
    setText(this.chartName, chosen.metric?.name ?? "");
    super.draw(history, chosen);
  }

  read() {
    const span = chosenSpan();
    const readings = readingsOf(this.section);
    for (const row of this.rows.values()) {
      const {metric} = row;
      const value = focus.window && mean(metric.values, durationsOf(metric), shownSpan());
      row.show(!focus.window ? readings.mean(metric.name, span && [startOf(span[0]), focus.times[span[1]]])
        : value === null ? null : {value, isPastThreshold: false});
    }
    if (this.metric)
      this.readBeside(this.metric, shownSpan());
    this.plot.showFocus();
  }
}
