// The banner at the top of the page: failing sections, low coverage, damage, and a lost connection.
import {find, make} from "./dom.js";
import {focus, startOf} from "./focus.js";
import {nameOfPeriod, printable} from "./format.js";
import {definitionOf} from "./model.js";
import {extent, recording} from "./recording.js";

/** @typedef {{title: string, lines: string[], isWarning?: boolean}} Problem */

const MAX_LINES = 4;
/** The same as in `pmud top`. */
const LOW_COVERAGE = 0.95;
const UNSUPPORTED_REMEDY = "\"pmud doctor\" says what this host can count, and how to give a virtual machine a PMU. " +
  "To leave out silently what a host lacks, add \"optional = yes\" to the section.";

/** @param {string[]} names */
function listSome(names) {
  return names.slice(0, 6).join(", ") + (names.length > 6 ? ` and ${names.length - 6} more` : "");
}

/**
 * Groups the sections that fail with the same messages.
 * @param {import("./model.js").History} history
 */
function failureProblems(history) {
  const {sections} = history;
  /** @type {Map<string, string[]>} */
  const namesByText = new Map();
  /** @type {Map<string, Set<string>>} */
  const eventsByMessage = new Map();
  for (const section of sections.filter(({failures}) => failures.length > 0)) {
    const messages = [...new Set(section.failures.map(failure => failure.message))];
    const text = JSON.stringify(messages);
    for (const {event, message} of section.failures)
      eventsByMessage.set(message, (eventsByMessage.get(message) ?? new Set()).add(event));
    namesByText.set(text, [...namesByText.get(text) ?? [], section.name]);
  }
  return [...namesByText].map(([text, names]) => {
    /** @type {string[]} */
    const messages = JSON.parse(text);
    const rest = messages.length > MAX_LINES
      ? [`${messages.length - MAX_LINES} more${focus.window ? "" : " are in /metrics.json"}.`] : [];
    const lines = messages.slice(0, MAX_LINES).map(message =>
      `${listSome([...eventsByMessage.get(message) ?? []])}: ${message}`);
    const places = names.flatMap(name => definitionOf(history, name).location ?? []);
    const isUnsupported = sections.some(({name, failures}) =>
      names.includes(name) && failures.some(({reason}) => reason === "unsupported"));
    return {
      title: `${focus.window ? "Failed in this time" : "Failing"}: ${listSome(names)}`,
      lines: [...lines, ...rest, ...isUnsupported ? [UNSUPPORTED_REMEDY] : [],
              ...places.length > 0 ? [`Defined at ${listSome(places)}.`] : []],
    };
  });
}

/** @param {import("./model.js").History} history @returns {Problem[]} */
function historyProblems(history) {
  const partial = history.sections.filter(({up, coverage}) => up && (coverage ?? 1) < LOW_COVERAGE)
    .map(({name, coverage}) => `${name} (${Math.round(100 * (coverage ?? 0))}%)`);
  return [
    ...history.reload_failed ? [{
      title: "The last reload failed",
      lines: [...history.reload_error ? [history.reload_error] : [], "The config from before is still running. " +
        "Mend the new one, and run \"pmud reload\". \"pmud check\" lists all its errors."],
    }] : [],
    ...failureProblems(history),
    ...partial.length > 0 ? [{
      title: `Counted for only part of the window: ${listSome(partial)}`,
      lines: ["Events that share hardware counters are scaled estimates. For exact values, count fewer at once."],
      isWarning: true,
    }] : [],
  ];
}

/** @returns {Problem[]} */
function periodProblems() {
  const {period, range, times} = focus;
  if (!period || times.length === 0 || (range && period.from >= startOf(0) - (times[1] - times[0] || 0)))
    return [];
  const kept = nameOfPeriod({from: startOf(0), to: times[times.length - 1]});
  return [{
    title: `The charts have ${range ? "only a part" : "nothing"} of ${nameOfPeriod(period)}`,
    lines: [`They cover ${kept}. ${range ? "The means are of that part."
      : focus.window ? "The numbers are of that time." : "The numbers are the latest."}`],
    isWarning: true,
  }];
}

/**
 * What cannot be read. A file has its damage listed whichever part of it is shown.
 * @param {import("./model.js").History} history @returns {Problem[]}
 */
function damageProblems(history) {
  const isFile = recording.kind === "file" || recording.incidentName;
  const lines = [...new Set([...history.missing ?? [], ...isFile ? recording.contents?.missing ?? [] : []]
    .map(({from, to, what, cause}) => `${what}${from && to ? `, ${nameOfPeriod({from, to})}` : ""}: ${cause}`))];
  const rest = lines.length > MAX_LINES ? [`${lines.length - MAX_LINES} more are in /recording.json.`] : [];
  return lines.length === 0 ? [] : [{
    title: "Parts of the recording cannot be read",
    lines: [...lines.slice(0, MAX_LINES), ...rest],
    isWarning: true,
  }];
}

/** @returns {Problem[]} */
function emptyWindowProblems() {
  const all = extent();
  return !focus.window || focus.times.length > 0 ? [] : [{
    title: `Nothing was recorded in ${nameOfPeriod(focus.window)}`,
    lines: all ? [`The recording covers ${nameOfPeriod(all)}.`] : [],
    isWarning: true,
  }];
}

/**
 * Why a metric has no chart, where it is defined, and what to do; or "" if it has one.
 * @param {import("./model.js").History} history @param {import("./model.js").Metric} metric
 */
export function explainAbsence(history, metric) {
  if (metric.series > 0 || metric.values.some(value => value !== null))
    return "";
  const {location, cgroups, containers} = definitionOf(history, metric.section);
  const place = location ? ` (${location})` : "";
  if (history.sections.some(({name, failures}) => name === metric.section && failures.length > 0))
    return `Not counted${place}. The top of the page says why.`;
  if (focus.window)
    return `Nothing was counted in this time${place}.`;
  if (cgroups || containers) {
    const [kind, lister] = cgroups ? ["cgroup", "systemd-cgls"] : ["container", "pmud check"];
    return `No ${kind} that matches ${cgroups ?? containers} has been counted${place}. The chart begins with the ` +
      `first. If there should be one, compare "${kind}s" with what "${lister}" lists.`;
  }
  return `Nothing has been counted yet${place}. The chart begins with the first hit.`;
}

let shown = "";

/**
 * @param {import("./model.js").History | null} history
 * @param {{live: string, past: string}} errors Why the last poll failed, and why the recording is not shown.
 */
export function showProblems(history, errors) {
  /** @type {Problem[]} */
  const problems = [
    ...errors.live ? [{title: "No new counts", lines: [`${errors.live} The page keeps trying.`]}] : [],
    ...errors.past ? [{title: "The recording cannot be shown", lines: [errors.past]}] : emptyWindowProblems(),
    ...history ? [...periodProblems(), ...damageProblems(history), ...historyProblems(history)] : [],
  ];
  if (shown === JSON.stringify(problems))
    return;
  shown = JSON.stringify(problems);
  find("#problems").replaceChildren(...problems.map(({title, lines, isWarning}) =>
    make("div", {className: isWarning ? "problem warning" : "problem"},
      make("strong", {}, printable(title)), ...lines.map(line => make("p", {}, printable(line))))));
}
