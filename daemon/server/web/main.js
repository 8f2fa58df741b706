// The page's entry point. It shows what the address asks for: the live ticks, or a window of a recording.
import {openLinkedConfig} from "./config.js";
import {drawCards, readCards} from "./dashboard.js";
import {dismissDialogs, isDialogOpen} from "./dialog.js";
import {find, setText} from "./dom.js";
import {searchOf} from "./flame-graph.js";
import {focus, moveFocus, selectPeriod, setTimes} from "./focus.js";
import {countIncidents, openLinkedIncidents, showIncident} from "./incidents.js";
import {link, linkPeriod, linked, linkedPeriod, linkedWindow, onNavigation, windowParameters} from "./link.js";
import {fetchHistory, live, poll, resume, startPolling, stopPolling} from "./live.js";
import {chooseCpus} from "./model.js";
import {onZoomKey, showPicker} from "./picker.js";
import {showProblems} from "./problems.js";
import {offerProfiles, openLinkedProfile, openProfile} from "./profile.js";
import {NO_RECORDER, ageOfContents, burstOf, extent, fetchContents, marksWith, openIncident, recording}
  from "./recording.js";
import {LatestRequest, fetchRecorded, messageOf} from "./request.js";
import {showStatus, status} from "./status.js";
import {followTheme} from "./theme.js";
import {openLinkedTrace} from "./trace.js";
import {windowAround} from "./zoom.js";

/**
 * @typedef {import("./link.js").Period} Period
 * @typedef {import("./model.js").History} History
 */

/** How often the marks and the incidents of a growing recording are fetched. */
const CONTENTS_SECONDS = 15;
const RETRY_MS = 1000;

const filter = /** @type {HTMLInputElement} */ (find("#filter"));
const request = new LatestRequest();
/** @type {History | null} */
let shown = null;
/** Why the recording that the address asks for is not shown, or "". */
let pastError = "";
/** What is left to do for the address, once the charts have its history. */
let restore = () => {};
let isLoading = false;
let isFetchingContents = false;

function showFocus() {
  showProblems(shown, {live: status.past ? "" : live.error, past: pastError});
  if (!shown)
    return;
  if (!isDialogOpen() && !isLoading)
    linkPeriod(focus.period);
  readCards(shown);
  showPicker();
}

function redraw() {
  if (shown)
    drawCards(shown);
  showFocus();
}

/** @param {History} history @param {Period | null} window */
function show(history, window) {
  shown = history;
  setTimes(history, window, marksWith(history));
  setText(find("#version"), `pmud ${history.pmud_version}`);
  offerProfiles(history.profiles);
  showIncident(history);
  drawCards(history);
  restore();
  if (!window && (focus.range?.[1] ?? focus.cursor ?? Infinity) < history.times[0])
    moveFocus(null, null);
  showFocus();
}

/** @param {boolean} value */
function setLoading(value) {
  isLoading = value;
  find("main").ariaBusy = String(value);
}

/** @param {Period | null} period The range to select. */
function prepareToRestore(period) {
  restore = () => {
    restore = () => {};
    if (period)
      selectPeriod(period);
    else
      moveFocus(null, null);
    setLoading(false);
    openLinkedProfile();
    if (shown)
      openLinkedTrace(shown);
    openLinkedConfig();
    openLinkedIncidents();
  };
}

/** @param {AbortSignal} [signal] */
async function refreshContents(signal) {
  isFetchingContents = true;
  await fetchContents(signal);
  isFetchingContents = false;
  countIncidents();
}

function showLiveHistory() {
  const {history} = live;
  if (!history || (isLoading && live.error)) {
    showFocus();
    return;
  }
  const isNew = history.recording !== recording.kind || recording.incidentName !== "";
  const isDue = ageOfContents() > (extent() ? CONTENTS_SECONDS : 1) && !recording.isForbidden;
  recording.kind = history.recording;
  // The incident that was open says nothing about the live charts.
  if (isNew)
    recording.contents = null;
  if (!isFetchingContents && (isNew || (recording.kind && isDue)))
    refreshContents().then(showFocus);
  show(history, null);
}

/** @param {Period} window @param {AbortSignal} signal @returns {Promise<History>} */
async function fetchWindow(window, signal) {
  /** @param {string} cpus */
  const fetchWith = cpus => fetchRecorded(window, [["cpus", cpus || "none"]], signal);
  const guess = shown ? chooseCpus(shown, linked("cpus")) : linked("cpus");
  const history = await fetchWith(guess);
  const cpus = chooseCpus(history, linked("cpus"));
  return cpus && cpus !== guess ? fetchWith(cpus) : history;
}

/** @param {AbortSignal} signal */
async function showPast(signal) {
  stopPolling();
  status.past = linked("incident") ? "Incident" : recording.kind === "file" ? "File" : "Past";
  showStatus();
  const {contents, incidentName, kind} = recording;
  if (!contents || incidentName !== linked("incident") || (kind === "rolling" && ageOfContents() > CONTENTS_SECONDS))
    await refreshContents(signal);
  signal.throwIfAborted();
  const window = linkedWindow() ?? extent();
  if (!recording.contents || !window)
    throw new Error(recording.error || "It has no ticks.");
  const incident = openIncident();
  if (incident && !linkedWindow() && !linkedPeriod())
    prepareToRestore(burstOf(incident));
  const history = await fetchWindow(window, signal);
  if (signal.aborted)
    return;
  link(windowParameters(window));
  show(history, window);
}

async function followLink() {
  const signal = request.restart();
  const wantsPast = linked("incident") || linkedWindow() || recording.kind === "file";
  dismissDialogs();
  setLoading(true);
  prepareToRestore(linkedPeriod());
  filter.value = linked("filter");
  pastError = wantsPast && !recording.kind ? NO_RECORDER : "";
  if (!wantsPast || !recording.kind) {
    status.past = "";
    status.isPaused = false;
    startPolling();
    return;
  }
  try {
    await showPast(signal);
  } catch (error) {
    if (signal.aborted)
      return;
    // The charts of another time must not stand under this address.
    pastError = messageOf(error);
    show(emptyHistory(), linkedWindow() ?? {from: 0, to: 0});
  }
}

/** @returns {History} */
function emptyHistory() {
  return {
    pmud_version: shown?.pmud_version ?? "", start_time: 0, interval_seconds: focus.interval, length: 0, next_tick: 0,
    reload_failed: false, definitions: [], times: [], profiles: [], traces: [], sections: [], metrics: [], marks: [],
  };
}

/** Finds out whether there is a recording, which decides what the address means. */
async function start() {
  /** @type {History} */
  let first;
  try {
    first = await fetchHistory(0, "");
  } catch (error) {
    status.isStale = true;
    showStatus();
    showProblems(null, {live: messageOf(error), past: ""});
    setTimeout(start, RETRY_MS);
    return;
  }
  recording.kind = first.recording;
  focus.interval = first.interval_seconds || 1;
  // A link to a range that was live when it was copied finds that range in the recording.
  const period = linkedPeriod();
  if (period && first.recording === "rolling" && !linkedWindow() && !linked("incident") &&
      !(period.from >= first.times[0] - first.interval_seconds)) {
    await refreshContents();
    const all = extent();
    if (all && period.to > all.from && period.from < all.to)
      link(windowParameters(windowAround(period)));
  }
  onNavigation(followLink);
  followLink();
}

find("#pause").onclick = () => {
  status.isPaused = !status.isPaused;
  resume();
};
find("#clear").onclick = () => moveFocus(null, null);
find("#overview").onchange = ({target}) => {
  if (!(target instanceof HTMLSelectElement) || target.id !== "cpu-metric")
    return;
  link({cpus: target.value});
  if (status.past)
    followLink();
  else
    poll();
};
document.onkeydown = event => {
  const dialog = document.querySelector("dialog[open]");
  const isTyping = event.target instanceof HTMLInputElement && event.target.type !== "checkbox";
  if (event.key === "Escape" && !dialog) {
    moveFocus(null, null);
  } else if (event.key === "/" && !isTyping) {
    (dialog ? searchOf(dialog.querySelector("iframe")?.contentDocument) : filter)?.focus();
    event.preventDefault();
  } else if (!isTyping && !dialog && !event.metaKey && event.ctrlKey === event.altKey && onZoomKey(event.key)) {
    // Ctrl with + zooms the browser. AltGr, which some keyboards need for [ and ], counts as Ctrl and Alt.
    event.preventDefault();
  }
};
filter.oninput = () => {
  link({filter: filter.value});
  redraw();
};
focus.onChange = showFocus;
focus.onPick = openProfile;
live.onChange = showLiveHistory;
document.addEventListener("visibilitychange", resume);
followTheme(redraw);
start();
