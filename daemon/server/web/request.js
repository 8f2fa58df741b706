// Requests to pmud. While an incident is open, its file answers them.
import {linked} from "./link.js";
import {SLACK_SECONDS} from "./model.js";

const MAX_REASON_LENGTH = 400;

/** pmud has answered, but with an error. */
export class Refusal extends Error {
  /** @param {number} status @param {string} reason */
  constructor(status, reason) {
    super(status === 403 ? `pmud refuses this request: ${reason}. Or open the page on localhost, as through ssh -L.`
      : `pmud answers ${status}: ${reason}.`);
    this.status = status;
    this.reason = reason;
  }
}

/**
 * The address of a route that can read a recording.
 * @param {string} route @param {string[][]} parameters Those with an empty value are left out.
 * @param {import("./link.js").Period} [period]
 */
export function addressOf(route, parameters, period) {
  const range = period ? [["from", period.from.toFixed(3)], ["to", period.to.toFixed(3)]] : [];
  const query = new URLSearchParams([...range, ...parameters, ["incident", linked("incident")]]
    .filter(([, value]) => value));
  return String(query) ? `${route}?${query}` : route;
}

/**
 * The recorded ticks that end after a period's start, and up to its end.
 * @param {import("./link.js").Period} period @param {string[][]} parameters @param {AbortSignal} signal
 * @returns {Promise<import("./model.js").History>}
 */
export function fetchRecorded({from, to}, parameters, signal) {
  return fetchJson(addressOf("history.json", parameters, {from: from + SLACK_SECONDS, to: to + SLACK_SECONDS}), signal);
}

/** @param {string} address @param {AbortSignal} [signal] */
export async function fetchAnswer(address, signal) {
  const lost = () => {
    throw new Error("pmud does not answer; check that it is running.");
  };
  // fetch() refuses the password that the page's own address may hold.
  const response = await fetch(new URL(address, location.origin + location.pathname).href, {signal}).catch(lost);
  const text = await response.text().catch(lost);
  if (!response.ok)
    throw new Refusal(response.status, text.trim().slice(0, MAX_REASON_LENGTH));
  return {text, headers: response.headers};
}

/** @param {string} address @param {AbortSignal} [signal] */
export async function fetchText(address, signal) {
  return (await fetchAnswer(address, signal)).text;
}

/** @param {string} address @param {AbortSignal} [signal] */
export async function fetchJson(address, signal) {
  return JSON.parse(await fetchText(address, signal));
}

/** @param {unknown} error */
export function messageOf(error) {
  return /** @type {Error} */ (error).message;
}

/** A series of requests of which only the latest matters. */
export class LatestRequest {
  constructor() {
    this.controller = new AbortController();
  }

  abort() {
    this.controller.abort();
  }

  /** Aborts the former request, and gives the signal for the next. */
  restart() {
    this.abort();
    this.controller = new AbortController();
    return this.controller.signal;
  }
}
