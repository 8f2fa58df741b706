// The dialog with the calls in a latency's bucket, or the events of a [trace], and their flame graph.
import {LinkedDialog} from "./dialog.js";
import {find, make} from "./dom.js";
import {showFlameGraph} from "./flame-graph.js";
import {focus, periodOf, pickedPeriod, pickedSpan, startOf} from "./focus.js";
import {countOf, formatValue, nameOfBucket, nameOfLength, nameOfPart, nameOfPeriod, nameOfTime, printable, zoneAt}
  from "./format.js";
import {link, linked} from "./link.js";
import {keyOfPart, sum} from "./model.js";
import {isBurst, periodBefore} from "./recording.js";
import {Refusal, addressOf, fetchText, messageOf} from "./request.js";
import {rowsOf} from "./trace-list.js";
import {filtersOf, nanosecondsOf, parseTrace} from "./trace-query.js";

/**
 * @typedef {import("./link.js").Period} Period
 * @typedef {import("./model.js").Metric} Metric
 * @typedef {import("./model.js").Bucket} Bucket
 * @typedef {import("./model.js").Trace} Trace
 * @typedef {import("./trace-query.js").TraceAnswer} TraceAnswer
 *
 * @typedef {object} Subject What the chart showed when the dialog was opened.
 * @property {Metric} metric
 * @property {Trace | undefined} trace
 * @property {import("./model.js").Span} span
 * @property {number[]} starts Of each tick.
 * @property {Period} period
 */

const MAX_ROWS = 200;
/** The first tick may begin this much before its trace does. */
const SLACK_SECONDS = 0.25;

const dialog = new LinkedDialog("trace", ["bucket", "series", "compare"], clear);
const bucketChoice = /** @type {HTMLSelectElement} */ (find("#trace-bucket"));
const seriesChoice = /** @type {HTMLSelectElement} */ (find("#trace-series"));
const message = find("#trace-message");
const compare = /** @type {HTMLInputElement} */ (find("#trace-compare"));

/** @param {string} text */
const code = text => make("code", {}, text);

/** @param {(Node | string)[]} parts */
function addNote(...parts) {
  find("#trace-notes").append(make("p", {className: "problem warning"}, ...parts));
}

/**
 * The line of config that keeps all of a bucket's calls.
 * @param {Bucket} bucket
 */
function traceOverFor({le}) {
  const micros = Math.floor(le / 2 * 1e6);
  return code(`trace_over = ${micros >= 10000 ? `${Math.floor(micros / 1000)}ms` : `${micros}us`}`);
}

/**
 * Says so if `trace_over` leaves out some of a bucket's calls. Returns whether any are kept.
 * @param {Subject} subject @param {Bucket} bucket
 */
function explainThreshold({metric: {section}, trace}, bucket) {
  if (!trace) {
    addNote("These calls were counted, but not kept. To keep them from now on, add ", traceOverFor(bucket), " to ",
      code(`[latency ${section}]`), " and reload pmud. If a preset has that section, copy it into your config " +
      "first. For a ", code("[histogram]"), ", add a ", code("[trace]"), " of its event instead.");
    return false;
  }
  const [least, most] = nanosecondsOf(bucket.le);
  const over = Math.round((trace.over_seconds ?? 0) * 1e9);
  const threshold = formatValue(over / 1e9, "s");
  if (most < over)
    addNote(`This bucket lies below trace_over, which is ${threshold}, so its calls were counted, but not kept. ` +
      "To keep them from now on, set ", traceOverFor(bucket), " in ", code(`[latency ${section}]`), ".");
  else if (least < over)
    addNote(`This bucket straddles trace_over: only its calls of ${threshold} or more were kept.`);
  return most >= over;
}

/** @param {Subject} subject @param {Bucket | undefined} bucket @param {TraceAnswer} answer */
function explainGaps({metric, span: [first, last], starts, period}, bucket, answer) {
  const {values} = bucket ?? metric;
  if (answer.lost > 0)
    addNote(`The trace lost ${countOf(answer.lost, "event")} in this time, so the list may lack some. ` +
      "If they came too fast, raise ", code("max_rate"), ". If they did not fit, raise ", code("max_memory"), ".");
  if (starts.some((start, i) => i >= first && i <= last && values[i] && start + SLACK_SECONDS < answer.from))
    addNote(`The trace reaches back only to ${nameOfTime(answer.from)}. Earlier events are no longer retained, ` +
      "or came before it was turned on. ", code("retain"), " and ", code("max_memory"), " set how much it keeps.");
  if (answer.to + SLACK_SECONDS < period.to)
    addNote(`The trace has only got as far as ${nameOfTime(answer.to)}.`,
      focus.window ? "" : " Try again in a moment.");
}

/** @param {Subject} subject @param {string[][]} parameters */
function address({metric, period}, parameters) {
  return addressOf(`trace/${encodeURIComponent(metric.section)}`, parameters, period);
}

/** @param {string} source @param {AbortSignal} signal */
async function fetchTrace(source, signal) {
  try {
    return parseTrace(await fetchText(source, signal));
  } catch (error) {
    if (error instanceof Refusal && error.status === 404 && error.reason.includes("no longer retained"))
      throw new Error("The events of this time are no longer retained, or came before the trace was turned on. " +
        "The section's retain and max_memory set how much it keeps.");
    throw error;
  }
}

/** @param {Subject} subject @param {Bucket | undefined} bucket @param {AbortSignal} signal */
async function fetchFilters(subject, bucket, signal) {
  const filters = bucket ? nanosecondsOf(bucket.le).map((ns, i) => [i ? "max_duration" : "min_duration",
                                                                    ns ? `${ns}ns` : "0"]) : [];
  const labels = subject.metric.parts?.[seriesChoice.selectedIndex - 1]?.labels;
  if (!labels)
    return filters;
  // Only an event tells what the trace calls its fields.
  const [event] = (await fetchTrace(address(subject, [...filters, ["limit", "1"]]), signal)).events;
  const series = filtersOf(labels, event?.fields ?? {});
  if (event && series.unfiltered.length > 0)
    addNote(`A trace cannot be filtered by this series' ${series.unfiltered.join(", ")}, ` +
      "so the list may have events of other series too.");
  return [...filters, ...series.filters];
}

/** @param {Subject} subject @param {Bucket | undefined} bucket @param {TraceAnswer} answer */
function summarize({metric, span}, bucket, {matched, events}) {
  const noun = metric.buckets ? "call" : "event";
  const counted = bucket && seriesChoice.selectedIndex === 0 ? sum(bucket.values, span) : 0;
  return (counted > matched
    ? `The trace has ${matched.toLocaleString("en")} of this bucket's ${countOf(counted, noun)}.`
    : `${countOf(matched, noun)}.`) +
    (events.length < matched ? ` The newest ${events.length} are listed.` : "") +
    (events.some(event => event.stack) ? " Click one for its stack."
      : events.length > 0 ? " For stacks and a flame graph, add \"stacks = yes\" to the section." : "");
}

function clear() {
  for (const part of ["links", "notes", "message", "change", "events", "graph", "before"])
    find(`#trace-${part}`).replaceChildren();
}

/**
 * Lists the same kind of events for the time before, and compares their rates.
 * @param {Subject} subject @param {string[][]} filters @param {TraceAnswer} later @param {AbortSignal} signal
 */
async function showBefore(subject, filters, later, signal) {
  const earlier = {...subject, period: periodBefore(subject.period)};
  const change = find("#trace-change");
  try {
    const answer = await fetchTrace(address(earlier, [...filters, ["limit", String(MAX_ROWS)]]), signal);
    /** @type {(asked: Period, traced: Period) => Period} */
    const overlap = (asked, traced) => ({from: Math.max(asked.from, traced.from), to: Math.min(asked.to, traced.to)});
    const covered = overlap(earlier.period, answer);
    /** @type {(count: number, period: Period) => string} */
    const rate = (count, {from, to}) => `${countOf(count, subject.metric.buckets ? "call" : "event")} in ${
      nameOfLength(to - from)} (${formatValue(count / (to - from), "/s")})`;
    change.textContent = `${rate(later.matched, overlap(subject.period, later))}, against ${
      rate(answer.matched, covered)} before.` +
      (answer.lost > 0 ? ` The trace lost ${countOf(answer.lost, "event")} in the time before.` : "");
    if (answer.events.length === 0)
      return;
    const graph = make("div");
    find("#trace-before").append(make("h3", {}, `Before: ${nameOfPeriod(covered)}`),
      make("div", {className: "events"}, ...rowsOf(answer.events)), graph);
    if (answer.events.some(event => event.stack))
      showFlameGraph(graph, address(earlier, [...filters, ["format", "svg"]]));
  } catch (error) {
    if (!signal.aborted)
      change.textContent = `There is nothing to compare with. ${messageOf(error)}`;
  }
}

/** @param {Subject} subject */
async function load(subject) {
  clear();
  const signal = dialog.request.restart();
  link({bucket: bucketChoice.value, series: seriesChoice.value, compare: compare.checked ? "yes" : ""});
  const bucket = subject.metric.buckets?.find(({le}) => String(le) === bucketChoice.value);
  if (bucket && !explainThreshold(subject, bucket))
    return;
  message.textContent = "Loading\u2026";
  try {
    const filters = await fetchFilters(subject, bucket, signal);
    const answer = await fetchTrace(address(subject, [...filters, ["limit", String(MAX_ROWS)]]), signal);
    /** @param {string} format */
    const addressIn = format => address(subject, [...filters, ["format", format]]);
    const hasStacks = answer.events.some(event => event.stack);
    explainGaps(subject, bucket, answer);
    message.textContent = summarize(subject, bucket, answer);
    find("#trace-events").replaceChildren(...rowsOf(answer.events));
    find("#trace-links").replaceChildren(...["text", "JSON", ...hasStacks ? ["SVG", "folded"] : []].map(name =>
      make("a", {href: addressIn(name.toLowerCase()), target: "_blank"}, name)));
    if (hasStacks)
      showFlameGraph(find("#trace-graph"), addressIn("svg"));
    if (compare.checked)
      await showBefore(subject, filters, answer, signal);
  } catch (error) {
    if (signal.aborted)
      return;
    message.textContent = "";
    addNote(messageOf(error));
  }
}

/** @returns {Period} */
function tracedPeriod() {
  // The live list is of whole ticks, so that it has the calls which their buckets counted.
  return focus.window || (focus.period && !focus.range) ? pickedPeriod() : periodOf(pickedSpan());
}

/** @param {Metric} metric @param {Trace | undefined} trace @param {number | undefined} le @param {string} series */
function open(metric, trace, le, series) {
  const span = pickedSpan();
  const subject = {metric, trace, span, starts: focus.times.map((_, i) => startOf(i)), period: tracedPeriod()};
  const buckets = (metric.buckets ?? []).filter(bucket => bucket.le === le || sum(bucket.values, span) > 0).reverse();
  const parts = metric.parts ?? [];
  bucketChoice.replaceChildren(
    ...trace ? [new Option(`${formatValue(trace.over_seconds ?? 0, "s")} or more`, "")] : [],
    ...buckets.map(bucket => new Option(`${nameOfBucket(bucket.le)} (${countOf(sum(bucket.values, span), "call")})`,
      String(bucket.le), false, bucket.le === le)));
  seriesChoice.replaceChildren(new Option("All series", ""),
    ...parts.map(part =>
      new Option(printable(nameOfPart(part.labels)), keyOfPart(part), false, keyOfPart(part) === series)));
  bucketChoice.hidden = !metric.buckets;
  seriesChoice.hidden = !trace || parts.length < 2;
  bucketChoice.onchange = seriesChoice.onchange = compare.onchange = () => load(subject);
  find("#trace-name").textContent = printable(metric.section);
  find("#trace-range").textContent = `${nameOfPeriod(subject.period)} ${zoneAt(subject.period.to)}`;
  dialog.open(metric.section, subject.period);
  load(subject);
}

/**
 * Opens the dialog for the selected range, or else for all the time that the charts show.
 * @param {Metric} metric @param {Trace | undefined} trace
 * @param {number} [le] The bound of one of the metric's buckets. Without it, all events are listed.
 */
export function openTrace(metric, trace, le) {
  compare.checked = compare.checked || isBurst(tracedPeriod());
  open(metric, trace, le, "");
}

/**
 * Opens the dialog if the page's address asks for it.
 * @param {import("./model.js").History} history
 */
export function openLinkedTrace({metrics, traces}) {
  const name = linked("trace");
  const own = metrics.filter(metric => metric.section === name && metric.name !== `pmud_${name}_dropped_total`);
  const metric = own.filter(({buckets}) => buckets).pop() ?? own.pop();
  const trace = traces.find(other => other.name === name);
  if (!metric || !(trace || metric.buckets) || focus.times.length === 0)
    return;
  compare.checked = linked("compare") === "yes";
  open(metric, trace, linked("bucket") ? Number(linked("bucket")) : undefined, linked("series"));
}
