// What the page knows of the recording that it reads: the daemon's, an incident's, or a file's.
import {focus} from "./focus.js";
import {linked} from "./link.js";
import {SLACK_SECONDS} from "./model.js";
import {Refusal, addressOf, fetchJson} from "./request.js";

/**
 * @typedef {import("./link.js").Period} Period
 * @typedef {import("./model.js").Missing} Missing
 *
 * @typedef {object} Mark
 * @property {number} time
 * @property {string} kind
 * @property {string} [text]
 * @property {string} [config] Of a start or a reload.
 * @property {number} [since] Of a trigger: when its condition began to hold.
 *
 * @typedef {object} Incident
 * @property {string} name
 * @property {string} trigger
 * @property {number} time
 * @property {number} from
 * @property {number} to
 * @property {number} [since]
 * @property {number} [until]
 * @property {number} [stacks_to] Where its stacks end, if it was saved without the last ones.
 * @property {string} condition
 * @property {number} [bytes]
 * @property {boolean} [saved]
 * @property {string} [error] Why its file is damaged, or could not be saved.
 * @property {Record<string, string>} [labels]
 *
 * @typedef {object} Contents The answer of /recording.json.
 * @property {number | null} from
 * @property {number | null} to
 * @property {number} bytes
 * @property {string} [name]
 * @property {(Period & {host?: string, kernel?: string, cpu?: string})[]} runs
 * @property {Mark[]} marks
 * @property {Missing[]} missing
 * @property {Incident} [incident]
 * @property {boolean} [incidents] Whether it is a recorder's folder, which has a list of them.
 */

export const NO_RECORDER = "This pmud keeps no recording, so the page has only the last minutes. " +
  "To keep days, add a [recorder] section to the config and reload pmud.";

export const recording = {
  /** @type {"rolling" | "file" | undefined} */
  kind: undefined,
  /** @type {Contents | null} */
  contents: null,
  /** The name of the incident whose file `contents` describes, or "". */
  incidentName: "",
  /** Why there are no contents. */
  error: "",
  /** Whether pmud does not let this browser read the recording, so that asking again is of no use. */
  isForbidden: false,
  fetchedAt: -Infinity,
};

/** The seconds since the contents were fetched. */
export const ageOfContents = () => (performance.now() - recording.fetchedAt) / 1000;

const isGrowing = () => recording.kind === "rolling" && !recording.incidentName;

/**
 * Does not throw: a failure is in `recording.error`.
 * @param {AbortSignal} [signal]
 */
export async function fetchContents(signal) {
  const incidentName = linked("incident");
  let contents = null;
  let error = "";
  let isForbidden = false;
  if (recording.kind)
    contents = await fetchJson(addressOf("recording.json", []), signal).catch(cause => {
      error = cause.message;
      isForbidden = cause instanceof Refusal && cause.status === 403;
      return null;
    });
  if (!signal?.aborted && incidentName === linked("incident"))
    Object.assign(recording, {contents, error, isForbidden, incidentName, fetchedAt: performance.now()});
}

/**
 * All the time that is recorded, or null if none is. It does not depend on the browser's clock.
 * @returns {Period | null}
 */
export function extent() {
  const from = recording.contents?.from ?? 0;
  const to = recording.contents?.to ?? 0;
  return from < to ? {from, to: to + (isGrowing() ? ageOfContents() : 0)} : null;
}

export function hasIncidents() {
  return recording.kind === "rolling" || recording.incidentName !== "" || recording.contents?.incidents === true;
}

/**
 * The incident that the open file was saved for.
 * @returns {Incident | undefined}
 */
export function openIncident() {
  const incident = isGrowing() ? undefined : recording.contents?.incident;
  // A stranger's file may have anything here.
  return incident && [incident.time, ...Object.values(burstOf(incident))].every(Number.isFinite) ? incident : undefined;
}

/**
 * The time in which a trigger's condition held. Without `until`, it still held at the incident's end.
 * @param {{time: number, since?: number, until?: number, to?: number}} firing @returns {Period}
 */
export function burstOf({time, since, until, to}) {
  return {from: since ?? time - 1, to: until ?? to ?? time};
}

/**
 * Whether a range is the open incident's burst. An address holds times to the millisecond.
 * @param {Period} period
 */
export function isBurst({from, to}) {
  const incident = openIncident();
  const burst = incident && burstOf(incident);
  return burst !== undefined && Math.max(Math.abs(burst.from - from), Math.abs(burst.to - to)) < SLACK_SECONDS;
}

/**
 * What a range is compared with: as long a time just before it, or for a burst all the time before it.
 * @param {Period} period @returns {Period}
 */
export function periodBefore(period) {
  const asLong = Math.max(2 * period.from - period.to, 0);
  const first = focus.window && extent()?.from;
  const isCut = first && first < period.from - SLACK_SECONDS && (first > asLong || isBurst(period));
  return {from: isCut ? first : asLong, to: period.from};
}

/**
 * Whether the open incident's condition names a metric's section.
 * @param {import("./model.js").Metric} metric
 */
export function isInCondition({section}) {
  return String(openIncident()?.condition ?? "").split(/\W+/).includes(section);
}

/**
 * The recording's marks, and those of a history that have come since they were fetched.
 * @param {import("./model.js").History} history
 */
export function marksWith({marks: later = []}) {
  const marks = recording.contents?.marks ?? [];
  const last = marks.reduce((most, {time}) => Math.max(most, time), 0);
  return [...marks, ...later.filter(({time}) => time > last + SLACK_SECONDS)];
}

/**
 * The run that was going on at that time, or else the nearest.
 * @param {number} time
 */
export function runAt(time) {
  const runs = recording.contents?.runs ?? [];
  return runs.filter(run => run.from <= time).pop() ?? runs[0];
}
