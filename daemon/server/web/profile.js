// The dialog with the flame graph and the hottest functions of a range.
import {annotateOnClick, hideAnnotation} from "./annotation.js";
import {LinkedDialog} from "./dialog.js";
import {find, make, setChoices} from "./dom.js";
import {searchOf, showFlameGraph} from "./flame-graph.js";
import {chosenSpan, focus, periodOf, pickedPeriod} from "./focus.js";
import {nameOfPeriod, printable, zoneAt} from "./format.js";
import {link, linked} from "./link.js";
import {COMPARED_ROWS, TABLE_ROWS, showComparison, showTable} from "./profile-table.js";
import {isBurst, periodBefore} from "./recording.js";
import {Refusal, addressOf, fetchAnswer, messageOf} from "./request.js";

/** @typedef {import("./link.js").Period} Period */

const MAX_PROCESSES = 50;
/** In the menu of processes, this stands for the `comm` in the address. */
const BY_NAME = "comm";

const dialog = new LinkedDialog("profile", ["comm", "compare", "inline", "pid", "search"], hideAnnotation);
const choice = /** @type {HTMLSelectElement} */ (find("#profile-name"));
const processChoice = /** @type {HTMLSelectElement} */ (find("#profile-process"));
const compare = /** @type {HTMLInputElement} */ (find("#profile-compare"));
const inline = /** @type {HTMLInputElement} */ (find("#profile-inline"));
const message = find("#profile-message");
let period = {from: 0, to: 0};

/** @param {Record<string, string>} query Empty values are left out. @param {Period} range */
function address(query, range = period) {
  const parameters = Object.entries({pid: linked("pid"), comm: linked("comm"), ...query});
  return addressOf(`profile/${encodeURIComponent(choice.value)}`, parameters, range);
}

/** @param {unknown} error @param {Period} range */
function explain(error, range) {
  if (!(error instanceof Refusal) || error.status === 403)
    return messageOf(error);
  const kept = /there is from=([\d.]+)&to=([\d.]+)/.exec(error.reason);
  if (kept)
    return `The profile has no samples of ${nameOfPeriod(range)}. It covers ${
      nameOfPeriod({from: Number(kept[1]), to: Number(kept[2])})}${
      focus.window ? "" : "; the section's \"retain\" sets how far back"}.`;
  if (error.reason.startsWith("nothing has been sampled"))
    return "The profile has no samples yet. If it is failing, the top of the page says why.";
  return `pmud cannot give this profile: ${error.reason}.`;
}

/** @param {Record<string, string>} query @param {Period} range @param {AbortSignal} signal */
async function fetchTable(query, range, signal) {
  try {
    const {text, headers} = await fetchAnswer(address({format: "json", ...query}, range), signal);
    return {...JSON.parse(text), seconds: Number(headers.get("Profile-Seconds"))};
  } catch (error) {
    throw new Error(explain(error, range));
  }
}

/** @param {{pid: number, name: string, self_share: number}[]} rows */
function offerProcesses(rows) {
  const pid = linked("pid") || (linked("comm") && BY_NAME);
  const names = new Map([["", "All processes"]]);
  if (linked("comm"))
    names.set(BY_NAME, `Tasks named ${printable(linked("comm"))}`);
  // A process that has changed its name has a row for each.
  for (const row of rows.filter(other => other.pid > 0))
    names.set(String(row.pid), names.get(String(row.pid)) ?? `${printable(row.name)} (${row.pid})`);
  names.set(pid, names.get(pid) ?? `pid ${pid}`);
  processChoice.replaceChildren(...[...names].map(([value, name]) => new Option(name, value, false, value === pid)));
}

/** @param {Record<string, string>} query @param {Record<string, string>} frames */
function showGraph(query, frames) {
  const graph = address({format: "svg", ...query, ...frames});
  find("#profile-links").replaceChildren(make("a", {href: graph, target: "_blank"}, "SVG"),
    make("a", {href: address({format: "pprof"}), download: `${choice.value}.pb.gz`}, "pprof"),
    make("a", {href: address({format: "folded", ...frames}), download: `${choice.value}.folded`}, "folded"));
  showFlameGraph(find("#profile-graph"), graph, inner => {
    annotateOnClick(inner, symbol => address({format: "annotate", symbol}));
    const search = searchOf(inner);
    if (!search)
      return;
    search.value = linked("search");
    search.dispatchEvent(new Event("input"));
    for (const type of ["input", "keydown"])
      inner.addEventListener(type, () => dialog.element.open && link({search: search.value}));
  });
}

async function load() {
  const signal = dialog.request.restart();
  const frames = {inline: inline.checked ? "yes" : ""};
  const base = periodBefore(period);
  const query = {limit: String(compare.checked ? COMPARED_ROWS : TABLE_ROWS), ...frames};
  link({profile: choice.value, compare: compare.checked ? "yes" : "", ...frames});
  find("#profile-range").textContent = `${nameOfPeriod(period)} ${zoneAt(period.to)}`;
  // It is about the time before the picked range.
  find("#profile-caveat").hidden = !compare.checked || period !== pickedPeriod();
  find("#profile-base").textContent = compare.checked ? `(${nameOfPeriod(base)})` : "";
  for (const part of ["links", "graph"])
    find(`#profile-${part}`).replaceChildren();
  hideAnnotation();
  showTable([]);
  message.textContent = "Loading\u2026";
  try {
    const everyProcess = {by: "process", pid: "", comm: "", limit: String(MAX_PROCESSES)};
    offerProcesses((await fetchTable(everyProcess, period, signal)).rows);
    const table = await fetchTable(query, period, signal);
    let note = "";
    const before = compare.checked && await fetchTable(query, base, signal).catch(error => {
      signal.throwIfAborted();
      note = `There is nothing to compare with. ${error.message}`;
    });
    const isComparable = before?.seconds > 0 && table.seconds > 0 && before.event === table.event;
    const hasBase = isComparable && before.rows.length > 0;
    if (isComparable)
      showComparison(before, table, isBurst(period));
    else
      showTable(table.rows);
    if (before && !hasBase)
      note = before.event !== table.event ? "There is nothing to compare with: another event was sampled before."
        : "The time before has no samples, so the graph is not a comparison.";
    showGraph(hasBase ? {base_from: base.from.toFixed(3), base_to: base.to.toFixed(3)} : {}, frames);
    message.textContent = note;
  } catch (error) {
    if (!signal.aborted)
      message.textContent = messageOf(error);
  }
}

function open() {
  const tick = focus.period ? null : chosenSpan();
  period = tick ? periodOf(tick) : pickedPeriod();
  // Inlined functions are looked up in the programs' files, which a recording does not have.
  find("#profile-inline-option").hidden = focus.window !== null;
  inline.checked = inline.checked && !focus.window;
  offerProcesses([]);
  dialog.open(choice.value, period);
  load();
}

/** Opens the dialog for the selected range, or else for all the time that the charts show. */
export function openProfile() {
  if (choice.options.length === 0 || dialog.element.open || focus.times.length === 0)
    return;
  compare.checked = compare.checked || isBurst(pickedPeriod());
  open();
}

/** Opens the dialog if the page's address asks for it. */
export function openLinkedProfile() {
  if (![...choice.options].some(option => option.value === linked("profile")))
    return;
  choice.value = linked("profile");
  compare.checked = linked("compare") === "yes";
  inline.checked = linked("inline") === "yes";
  open();
}

/** @param {string[]} names */
export function offerProfiles(names) {
  setChoices(choice, names.map(name => [name, printable(name)]));
  find("#open-profile").hidden = names.length === 0;
}

processChoice.onchange = () => {
  link(processChoice.value === BY_NAME ? {pid: ""} : {pid: processChoice.value, comm: ""});
  load();
};
choice.onchange = compare.onchange = inline.onchange = load;
find("#open-profile").onclick = openProfile;
