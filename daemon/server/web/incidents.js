// The list of the recorder's incidents, and the banner of the one that is open.
import {LinkedDialog} from "./dialog.js";
import {find, make, setText} from "./dom.js";
import {focus, selectPeriod} from "./focus.js";
import {dateAndClock, dateClockAndZone, formatSize, nameOfLength, nameOfPeriod, printable} from "./format.js";
import {link, linked, navigate, periodParameters, windowParameters} from "./link.js";
import {SLACK_SECONDS} from "./model.js";
import {openProfile} from "./profile.js";
import {burstOf, hasIncidents, isInCondition, openIncident, recording} from "./recording.js";
import {fetchJson, messageOf} from "./request.js";
import {showWindow, shownWindow, windowAround} from "./zoom.js";

/** @typedef {import("./recording.js").Incident} Incident */

const dialog = new LinkedDialog("incidents", []);
const message = find("#incidents-message");

/** @param {Incident} incident */
const fileOf = ({name}) => `incidents/${encodeURIComponent(name)}.pmud`;

/**
 * Its trigger, and the series for which that fired.
 * @param {Incident} incident
 */
function nameOf({trigger, labels}) {
  const series = Object.entries(labels ?? {}).map(([name, value]) => `${name}=${value}`).join(", ");
  return printable(series ? `${trigger} (${series})` : String(trigger));
}

/** @param {Incident} incident */
function open(incident) {
  // Until its file is saved, the rolling recording has all of it.
  const isSaved = incident.saved !== false;
  navigate({
    incidents: "", incident: isSaved ? incident.name : "",
    ...windowParameters(isSaved ? null : incident), ...periodParameters(isSaved ? null : burstOf(incident)),
  });
}

/** @param {Incident} incident */
function rowOf(incident) {
  const {from, to} = burstOf(incident);
  const file = incident.saved === false ? incident.error ? "not saved" : "not saved yet"
    : make("a", {href: fileOf(incident), download: ""}, `Download (${formatSize(incident.bytes ?? null, "B")})`);
  return make("li", {},
    make("button", {onclick: () => open(incident)}, dateClockAndZone(incident.time)),
    make("b", {}, nameOf(incident)),
    make("span", {}, ...incident.condition ? [make("code", {}, printable(String(incident.condition))),
                                              ` for ${nameOfLength(to - from)} `] : [],
      make("span", {className: "warn"}, printable(String(incident.error ?? "")))),
    make("small", {}, file));
}

/** @param {AbortSignal} [signal] @returns {Promise<Incident[]>} */
async function fetchIncidents(signal) {
  const {incidents} = await fetchJson("incidents.json", signal);
  setText(find("#open-incidents"), incidents.length > 0 ? `Incidents (${incidents.length})` : "Incidents");
  return incidents;
}

/** If this fails, the list says why when it is opened. */
export function countIncidents() {
  find("#open-incidents").hidden = !hasIncidents();
  if (hasIncidents() && recording.contents)
    fetchIncidents().catch(() => {});
}

async function openList() {
  const signal = dialog.request.restart();
  find("#incidents ol").replaceChildren();
  message.textContent = "Loading\u2026";
  dialog.open("yes");
  try {
    const incidents = await fetchIncidents(signal);
    find("#incidents ol").replaceChildren(...incidents.map(rowOf));
    message.textContent = incidents.length > 0 ? ""
      : "There are none. A [trigger] section in the config saves one whenever its condition holds.";
  } catch (error) {
    if (!signal.aborted)
      message.textContent = messageOf(error);
  }
}

export function openLinkedIncidents() {
  if (linked("incidents") && hasIncidents())
    openList();
}

/**
 * Who made a trigger fire: the task in its labels, or else the process or the name that has most of
 * the burst's hits in a counter of its condition.
 * @param {Incident} incident @param {import("./model.js").History} history
 * @returns {Record<string, string> | undefined} Its labels.
 */
function suspectOf(incident, {metrics}) {
  const {from, to} = burstOf(incident);
  /** @param {import("./model.js").Row} row */
  const hitsOf = ({values}) => focus.times.reduce((hits, end, i) =>
    end > from + SLACK_SECONDS && end < to + SLACK_SECONDS ? hits + (values[i] ?? 0) * focus.durations[i] : hits, 0);
  const busiest = metrics.filter(metric => metric.type !== "gauge" && isInCondition(metric)).flatMap(metric => {
    /** @type {Map<string, number>} */
    const hits = new Map();
    for (const part of metric.parts ?? []) {
      const {task_pid, task_comm} = part.labels;
      for (const key of new Set([{task_pid, task_comm}, {task_comm}].map(labels => JSON.stringify(labels))))
        hits.set(key, (hits.get(key) ?? 0) + hitsOf(part));
    }
    const half = hitsOf(metric) / 2;
    return [...hits].filter(([, count]) => count > half).map(([key]) => JSON.parse(key))
      .sort((a, b) => Number("task_pid" in b) - Number("task_pid" in a));
  });
  return [incident.labels ?? {}, ...busiest].find(({task_pid: pid, task_comm: comm}) =>
    (pid || comm) && (pid || comm) !== "__other__");
}

/** @param {import("./model.js").History} history */
export function showIncident(history) {
  const incident = openIncident();
  find("#incident").hidden = !incident;
  if (!incident)
    return;
  const burst = burstOf(incident);
  setText(find("#incident strong"), `${nameOf(incident)} fired at ${dateClockAndZone(incident.time)}`);
  setText(find("#incident code"), printable(String(incident.condition ?? "")));
  const lack = incident.stacks_to ? ` It was saved without the stacks after ${dateAndClock(incident.stacks_to)}.` : "";
  setText(find("#incident p span"), ` held for ${nameOfLength(burst.to - burst.from)}, ${nameOfPeriod(burst)}.${lack}`);
  find("#incident-profile").hidden = find("#open-profile").hidden;
  /** @param {Record<string, string>} labels */
  const openBurst = ({task_pid: pid = "", task_comm: comm = ""}) => {
    selectPeriod(burst);
    // Beside a pid, the name is the process's, which its threads need not have. `comm` is a glob.
    link({pid, comm: pid ? "" : String(comm).replace(/[*[\\/]/g, "?")});
    openProfile();
  };
  const suspect = suspectOf(incident, history);
  find("#incident-profile").onclick = () => openBurst({});
  find("#incident-profile").classList.toggle("primary", !suspect);
  find("#incident-process").onclick = () => openBurst(suspect ?? {});
  find("#incident-process").hidden = !suspect || find("#open-profile").hidden;
  const name = printable(String(suspect?.task_comm ?? `pid ${suspect?.task_pid}`));
  setText(find("#incident-process"), `Flame graph of ${name}`);
  find("#incident-zoom").onclick = () => showWindow(windowAround(burst), burst);
  const file = /** @type {HTMLAnchorElement} */ (find("#incident-file"));
  file.href = fileOf(incident);
  file.hidden = find("#incident-close").hidden = !recording.incidentName;
}

find("#open-incidents").onclick = openList;
find("#incident-close").onclick = () => navigate({incident: "", ...windowParameters(shownWindow())});
