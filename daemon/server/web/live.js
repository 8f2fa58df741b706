// Polls /history.json for new ticks.
import {link, linked} from "./link.js";
import {chooseCpus, join, takeCpus} from "./model.js";
import {recordPerfMetrics} from "./perf-metrics.js";
import {Refusal, fetchJson, messageOf} from "./request.js";
import {MIN_WATCHED_SECONDS, expectTick, noteDelay, showStatus, status} from "./status.js";
import {hasCulprits, recordWaits} from "./waits.js";

/** @typedef {import("./model.js").History} History */

const MAX_POLL_SECONDS = 2;
/** Ticks that come faster are watched for, but drawn together. */
const MIN_DRAW_MS = 450;
const TIMEOUT_MS = 10000;

export const live = {
  /** @type {History | null} */
  history: null,
  /** Why the last poll failed, or "". */
  error: "",
  /** Called with a new history, and when the error changes. */
  onChange: () => {},
};

let isOn = false;
let isFetching = false;
let timer = 0;
/** The metric whose per-CPU values have been fetched. */
let knownCpus = "";
let lastTick = -1;
let drawnAt = -Infinity;

const wantedCpus = () => linked("cpus") || knownCpus;

/** @param {string} route @param {string[][]} parameters */
async function fetchLive(route, parameters) {
  const request = new AbortController();
  const deadline = setTimeout(() => request.abort(), TIMEOUT_MS);
  status.isLost = false;
  try {
    return await fetchJson(`${route}?${new URLSearchParams(parameters)}`, request.signal);
  } catch (error) {
    status.isLost = !(error instanceof Refusal);
    throw error;
  } finally {
    clearTimeout(deadline);
  }
}

/** @param {number} since @param {string} cpus @returns {Promise<History>} */
export function fetchHistory(since, cpus) {
  return fetchLive("history.json", [["since", String(since)], ["cpus", cpus]]);
}

/**
 * Fetches all series of the sections whose cards need more than the history has.
 * @param {History} history
 */
async function fetchSeries({metrics, length, interval_seconds: interval}) {
  const waits = metrics.filter(hasCulprits);
  const perfMetrics = metrics.filter(metric => metric.metric);
  const sections = new Set([...waits, ...perfMetrics].map(metric => metric.section));
  if (sections.size === 0)
    return;
  const snapshot = await fetchLive("metrics.json", [...sections].map(section => ["collect[]", section]));
  recordWaits(waits, snapshot, snapshot.time - length * interval);
  recordPerfMetrics(perfMetrics, snapshot, snapshot.time - length * interval);
}

/** Returns whether there was a new tick. */
async function catchUp() {
  const known = live.history;
  const wanted = wantedCpus();
  const since = known && wanted === knownCpus ? known.next_tick : 0;
  let answer = await fetchHistory(since, wanted);
  const hasNews = answer.next_tick !== lastTick;
  lastTick = answer.next_tick;
  if (hasNews || live.error)
    expectTick(answer.interval_seconds);
  if (since > 0 && performance.now() - drawnAt < MIN_DRAW_MS)
    return hasNews;

  // Fetch everything again if the heat map's metric has changed, or if the daemon has restarted,
  // which resets the tick numbers.
  const cpus = chooseCpus(answer, wanted);
  if (cpus !== wanted || (since > 0 && answer.start_time !== known?.start_time))
    answer = await fetchHistory(0, cpus);
  if (!status.isPaused)
    await fetchSeries(answer);
  if (!isOn)
    return hasNews;
  if (cpus !== wanted && wanted === linked("cpus"))
    link({cpus: ""});
  if (!status.isPaused || !known)
    live.history = join(known, answer);
  else if (cpus !== knownCpus)
    takeCpus(known, answer);
  knownCpus = cpus;
  drawnAt = performance.now();
  live.onChange();
  return hasNews;
}

/** Sends no request while the page is hidden or paused. */
export async function poll() {
  clearTimeout(timer);
  if (!isOn || isFetching || document.hidden || (status.isPaused && live.history && wantedCpus() === knownCpus))
    return;
  const start = performance.now();
  const formerError = live.error;
  let hasNews = true;
  isFetching = true;
  try {
    hasNews = await catchUp();
    live.error = "";
  } catch (error) {
    live.error = messageOf(error);
    status.isStale = true;
  }
  isFetching = false;
  if (!isOn)
    return;
  const elapsed = performance.now() - start;
  noteDelay(elapsed / 1000);
  showStatus();
  if (live.error !== formerError)
    live.onChange();
  // A tick that was missed by a moment is fetched soon, before the page would count as stale.
  const interval = live.error ? 1 : Math.max(live.history?.interval_seconds ?? 1, MIN_WATCHED_SECONDS);
  const seconds = Math.min(hasNews ? interval : interval / 2, MAX_POLL_SECONDS);
  timer = setTimeout(poll, Math.max(1000 * seconds - elapsed, 500 * MIN_WATCHED_SECONDS));
}

/** The time without polls says nothing about the daemon. */
export function resume() {
  if (live.history && !live.error)
    expectTick(live.history.interval_seconds);
  showStatus();
  drawnAt = -Infinity;
  poll();
}

export function startPolling() {
  isOn = true;
  resume();
}

export function stopPolling() {
  isOn = false;
  clearTimeout(timer);
}
