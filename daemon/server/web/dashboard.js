// Keeps a card for each metric of the history that is shown, whether that is live or recorded.
import {caveatOfBefore, compareWithBefore, compared} from "./before.js";
import {BreakdownCard, Card, TopDownCard, isTopDown} from "./cards.js";
import {find, setChildren, setText} from "./dom.js";
import {matchesFilter} from "./filter.js";
import {chosenSpan, focus, periodOf, wholeSpan} from "./focus.js";
import {clock, formatValue, isOfProcess, nameOfContainer, nameOfLength, nameOfPeriod, nameOfTime, titleOf, zoneAt}
  from "./format.js";
import {CpuCard, HistogramCard} from "./heat.js";
import {linked} from "./link.js";
import {MatrixCard} from "./matrix.js";
import {MetricTreeCard, PerfMetricCard, isInTree} from "./metric-tree.js";
import {highest, periodOfHistory} from "./model.js";
import {explainAbsence} from "./problems.js";
import {isInCondition} from "./recording.js";
import {LatencyCard, TraceBreakdownCard, TraceCard, traceOf} from "./trace-cards.js";
import {hasCulprits} from "./waits.js";

/**
 * @typedef {import("./model.js").History} History
 * @typedef {import("./model.js").Metric} Metric
 * @typedef {{key: string, group: string, Kind: typeof Card, title: string, metric: Metric}} CardSpec
 */

const GROUPS = [
  "condition", "overview", "topdown", "contention", "containers", "processes", "histograms", "traces", "breakdowns",
  "rates", "gauges",
];
const FULL_WIDTH = ["topdown", "contention"];

/** @type {Map<string, Card>} */
let cards = new Map();
/** @type {History | null} */
let shown = null;

/**
 * @param {History} history @param {Metric} metric
 * @param {Map<string, Metric>} latest The last metric of each name. @returns {CardSpec[]}
 */
function cardSpecsOf(history, metric, latest) {
  // A recorded range has a metric once for each definition that reloads have given it.
  const title = titleOf(metric) + (latest.get(metric.name) !== metric ? " (as defined earlier)" : "");
  /** @type {(group: string, Kind: typeof Card) => CardSpec} */
  const spec = (group, Kind) => ({key: `${group} ${title} ${metric.id}`, group, Kind, title, metric});
  // Hide a section's count of dropped events while it is zero.
  if (metric.name === `pmud_${metric.section}_dropped_total` && highest([metric]) === 0)
    return [];
  if (hasCulprits(metric))
    return [spec("contention", MatrixCard)];
  if (isInTree(metric))
    return [{key: `topdown${metric.section}`, group: "topdown", Kind: MetricTreeCard, title: metric.section, metric}];
  const parts = metric.parts ?? [];
  const group = parts.some(part => isOfProcess(part.labels)) ? "processes"
    : parts.some(part => nameOfContainer(part.labels)) ? "containers" : parts.length > 1 && "breakdowns";
  const breakdown = group ? [spec(group, BreakdownCard)] : [];
  if (metric.buckets)
    return [spec("histograms", metric.unit === "seconds" ? LatencyCard : HistogramCard), ...breakdown];
  if (traceOf(history, metric) && metric.name !== `pmud_${metric.section}_dropped_total`)
    return [{...spec("traces", group ? TraceBreakdownCard : TraceCard), key: `traces ${group} ${metric.id}`}];
  if (breakdown.length > 0 || isTopDown(metric))
    return breakdown;
  return [spec(metric.type === "gauge" ? "gauges" : "rates", metric.metric ? PerfMetricCard : Card)];
}

/** @param {History} history @returns {CardSpec[]} */
function allCardSpecs(history) {
  const {metrics, profiles} = history;
  const perCpu = metrics.filter(metric => metric.cpus && metric.per_cpu).pop();
  const share = metrics.find(isTopDown);
  const latest = new Map(metrics.map(metric => [metric.name, metric]));
  return [
    ...perCpu ? [{key: "cpus", group: "overview", Kind: CpuCard, title: "By CPU", metric: perCpu}] : [],
    ...share ? [{key: "topdown", group: "overview", Kind: TopDownCard, title: "Top-down", metric: share}] : [],
    ...metrics.filter(metric => !profiles.includes(metric.section))
      .flatMap(metric => cardSpecsOf(history, metric, latest))
      // What made an incident's trigger fire comes first.
      .map(spec => isInCondition(spec.metric) && !FULL_WIDTH.includes(spec.group)
        ? {...spec, group: "condition"} : spec),
  ];
}

/** The time that the numbers on the cards belong to. */
function describeMoment() {
  const {times, interval} = focus;
  const span = chosenSpan();
  if (times.length === 0)
    return focus.window?.to ? nameOfPeriod(focus.window) : "";
  if (!span && !focus.window)
    return `${clock(times[times.length - 1], interval < 1)} \u00b7 every ${interval} s`;
  if (span && !focus.durations.slice(span[0], span[1] + 1).some(Boolean) && focus.window)
    return `Not recorded: ${nameOfPeriod(periodOf(span))}`;
  return span && !focus.range && !focus.isCoarse ? `At ${nameOfTime(times[span[1]], interval < 1)}`
    : `Mean of ${nameOfPeriod(periodOf(span ?? wholeSpan()), interval < 1 && !focus.isCoarse)}`;
}

/**
 * Says which line and which number of a recorded range is which.
 * @param {History} history
 */
function showLegend(history) {
  const step = history.step_seconds ?? 0;
  const {before, error} = compared;
  find("#legend").hidden = !focus.window || focus.times.length === 0;
  setText(find("#legend-mean"), focus.isCoarse ? `mean of about ${nameOfLength(step)}`
    : `each tick of ${formatValue(focus.interval, "s")}`);
  find("#legend-band").hidden = !focus.isCoarse;
  find("#legend-gap").hidden = focus.gaps.length === 0;
  const base = before && before.times.length > 0 ? periodOfHistory(before) : null;
  setText(find("#legend-before"), `before: ${error || (!before ? "\u2026"
    : base ? `mean of ${nameOfPeriod(base)}` : "not recorded")}`);
  for (const place of ["#legend-caveat", "#profile-caveat"])
    setText(find(place), caveatOfBefore(history));
}

/**
 * Updates the numbers, after the cursor or the selected range has moved.
 * @param {History} history
 */
export function readCards(history) {
  compareWithBefore(history, () => {
    // The filter also knows the victims that have now come.
    if (linked("filter") && shown)
      drawCards(shown);
    focus.onChange();
  });
  setText(find("#moment"), describeMoment());
  setText(find("#zone"), zoneAt(focus.times[(chosenSpan() ?? wholeSpan())[1]] ?? Date.now() / 1000));
  find("#clear").hidden = !focus.period && !focus.isHeld;
  showLegend(history);
  for (const card of cards.values())
    card.read();
}

/** @param {History} history */
export function drawCards(history) {
  shown = history;
  // The metrics of a tree share one card, which is shown if any of them matches.
  const all = focus.window && history.times.length === 0 ? [] : allCardSpecs(history);
  const matches = all.filter(spec => matchesFilter(linked("filter"), history, spec));
  const specs = [...new Map(matches.map(spec => [spec.key, spec])).values()];
  const former = cards;
  cards = new Map(specs.map(({key, Kind, title}) => [key, former.get(key) ?? new Kind(title)]));
  for (const [key, card] of former)
    if (!cards.has(key))
      card.plot.destroy();

  /** @param {CardSpec} spec */
  const cardOf = spec => /** @type {Card} */ (cards.get(spec.key));
  for (const group of GROUPS) {
    const elements = specs.filter(spec => spec.group === group).map(spec => cardOf(spec).element);
    setChildren(find(`#${group} .cards`), elements);
    find(`#${group}`).hidden = elements.length === 0;
  }
  find("#no-match").hidden = specs.length > 0 || all.length === 0;
  for (const spec of specs) {
    cardOf(spec).showAbsence(spec.metric.metric ? "" : explainAbsence(history, spec.metric));
    cardOf(spec).draw(history, spec.metric);
  }
}
