// The view in the page's address, so that a copy of it opens the same view. Times are written as Unix
// seconds and may be any times, as in the addresses of profiles.

/** @typedef {{from: number, to: number}} Period */

/** Browsers limit how often the address may change, and a drag changes it at every move. */
const DELAY_MS = 150;

let parameters = new URLSearchParams(location.search);
let timer = 0;
let follow = () => {};

/** @param {string} name */
export function linked(name) {
  return parameters.get(name) ?? "";
}

/** @param {string} text Unix seconds, or a time such as 2026-03-01T14:05:00Z. */
function parseTime(text) {
  return /^[\d.]+$/.test(text) ? Number(text) : /^\d{4}-/.test(text) ? Date.parse(text) / 1000 : NaN;
}

/** @param {string[]} names @returns {Period | null} */
function periodIn(...names) {
  const [from, to] = names.map(linked).map(parseTime);
  return from < to && !Number.isNaN(new Date(1000 * to).getTime()) ? {from, to} : null;
}

/** The selected range. */
export const linkedPeriod = () => periodIn("from", "to");

/** The time that the charts show of a recording. */
export const linkedWindow = () => periodIn("start", "end");

/** @param {Period | null} period */
export function periodParameters(period) {
  return {from: period?.from.toFixed(3) ?? "", to: period?.to.toFixed(3) ?? ""};
}

/** @param {Period | null} period */
export function windowParameters(period) {
  const {from, to} = periodParameters(period);
  return {start: from, end: to};
}

const address = () => String(parameters) ? `?${parameters}` : location.pathname;

/**
 * Returns whether any has changed.
 * @param {Record<string, string>} changes An empty value removes its parameter.
 */
function change(changes) {
  const before = String(parameters);
  for (const [name, value] of Object.entries(changes))
    if (value)
      parameters.set(name, value);
    else
      parameters.delete(name);
  return String(parameters) !== before;
}

function replaceAddress() {
  clearTimeout(timer);
  timer = 0;
  history.replaceState(null, "", address());
}

/**
 * Notes in the address what the page already shows.
 * @param {Record<string, string>} changes
 */
export function link(changes) {
  if (!change(changes))
    return;
  clearTimeout(timer);
  timer = setTimeout(replaceAddress, DELAY_MS);
}

/** @param {Period | null} period */
export function linkPeriod(period) {
  link(periodParameters(period));
}

/**
 * Goes to another view. The browser's Back button returns from it.
 * @param {Record<string, string>} changes
 */
export function navigate(changes) {
  if (timer)
    replaceAddress();
  if (change(changes))
    history.pushState(null, "", address());
  follow();
}

/** @param {() => void} listener Shows what the address holds. */
export function onNavigation(listener) {
  follow = listener;
  addEventListener("popstate", () => {
    clearTimeout(timer);
    timer = 0;
    parameters = new URLSearchParams(location.search);
    follow();
  });
}
