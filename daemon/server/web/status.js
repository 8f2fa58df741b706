// Whether the page is live, in its header. A daemon that hangs gives no error, so a timer notices it.
import {find, setText} from "./dom.js";

/** A tick is seen up to one interval after it was taken, so this is three ticks after the last. */
const STALE_TICKS = 2;
/** The page polls no faster. */
export const MIN_WATCHED_SECONDS = 0.1;
const KEPT_DELAYS = 20;
const MAX_DELAY_SECONDS = 0.5;

export const status = {
  isPaused: false,
  isStale: false,
  isLost: false,
  /** What is shown instead of the live ticks, such as "Incident". */
  past: "",
};
let timer = 0;
/**
 * How long the last polls took, with their drawing.
 * @type {number[]}
 */
let delays = [MAX_DELAY_SECONDS];

export function showStatus() {
  const {isPaused, isStale, isLost, past} = status;
  const state = past || isPaused ? "" : isLost || isStale ? "lost" : "live";
  setText(find("#status"), past || (isPaused ? "Paused" : isLost ? "Reconnecting" : isStale ? "Stale" : "Live"));
  find("#status").className = state;
  find("main").classList.toggle("lost", state === "lost");
  setText(find("#pause"), isPaused ? "Resume" : "Pause");
  find("#pause").hidden = Boolean(past);
}

/** @param {number} seconds */
export function noteDelay(seconds) {
  delays = [...delays, Math.min(seconds, MAX_DELAY_SECONDS)].slice(-KEPT_DELAYS);
}

/**
 * Call it at each new tick, and when polling starts again.
 * @param {number} interval
 */
export function expectTick(interval) {
  // A slow network or a slow browser can take longer than a short tick.
  const delay = interval < 1 ? 2 * Math.max(...delays) : 0;
  clearTimeout(timer);
  status.isStale = false;
  timer = setTimeout(() => {
    status.isStale = true;
    showStatus();
  }, 1000 * (STALE_TICKS * Math.max(interval, MIN_WATCHED_SECONDS) + delay));
}
