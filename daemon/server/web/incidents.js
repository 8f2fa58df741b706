// The list of the recorder's incidents, and the banner of the one that is open.
import {LinkedDialog} from "./dialog.js";
import {find, make, setText} from "./dom.js";
import {selectPeriod} from "./focus.js";
import {dateAndClock, formatSize, nameOfLength, nameOfPeriod, printable} from "./format.js";
import {linked, navigate, periodParameters, windowParameters} from "./link.js";
import {openProfile} from "./profile.js";
import {burstOf, hasIncidents, openIncident, recording} from "./recording.js";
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
    make("button", {onclick: () => open(incident)}, dateAndClock(incident.time)),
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

export function showIncident() {
  const incident = openIncident();
  find("#incident").hidden = !incident;
  if (!incident)
    return;
  const burst = burstOf(incident);
  setText(find("#incident strong"), `${nameOf(incident)} fired at ${dateAndClock(incident.time)}`);
  setText(find("#incident code"), printable(String(incident.condition ?? "")));
  const lack = incident.stacks_to ? ` It was saved without the stacks after ${dateAndClock(incident.stacks_to)}.` : "";
  setText(find("#incident p span"), ` held for ${nameOfLength(burst.to - burst.from)}, ${nameOfPeriod(burst)}.${lack}`);
  find("#incident-profile").hidden = find("#open-profile").hidden;
  find("#incident-profile").onclick = () => {
    selectPeriod(burst);
    openProfile();
  };
  find("#incident-zoom").onclick = () => showWindow(windowAround(burst), burst);
  const file = /** @type {HTMLAnchorElement} */ (find("#incident-file"));
  file.href = fileOf(incident);
  file.hidden = find("#incident-close").hidden = !recording.incidentName;
}

find("#open-incidents").onclick = openList;
find("#incident-close").onclick = () => navigate({incident: "", ...windowParameters(shownWindow())});
