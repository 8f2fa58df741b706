// The time picker above the charts, and the list of the marks in the time that they show.
import {openConfig} from "./config.js";
import {find, make, setText} from "./dom.js";
import {focus, pickedPeriod} from "./focus.js";
import {countOf, dateAndClock, formatSize, nameOfLength, nameOfPeriod, nameOfTime, printable} from "./format.js";
import {linkedWindow} from "./link.js";
import {nameOfKind, textOf, toneOf} from "./marks.js";
import {NO_RECORDER, extent, recording, runAt} from "./recording.js";
import {addressOf} from "./request.js";
import {showStrip} from "./strip.js";
import {canZoom, pan, showLast, showLive, showWindow, shownWindow, windowAround, zoomIn, zoomOut} from "./zoom.js";

/** @typedef {import("./recording.js").Mark} Mark */

const MAX_LISTED_MARKS = 200;

const form = /** @type {HTMLFormElement} */ (find("#times"));
const [start, end] = form.querySelectorAll("input");
let listed = "";
let isTyping = false;
/** The window in the address when the fields were last filled. */
let filledFor = "";

/** Names the host of a file, since that is not the one which serves the page. */
function showSource() {
  const {kind, contents} = recording;
  const all = extent();
  const run = runAt(shownWindow()?.to ?? 0);
  const isFile = kind === "file" && contents !== null;
  const host = printable(String(run?.host ?? "an unknown host"));
  find("#source").hidden = !isFile;
  document.title = isFile ? `pmud: a recording of ${host}` : `pmud on ${location.host}`;
  if (!isFile)
    return;
  const facts = [run?.kernel && `Linux ${run.kernel}`, all && `${dateAndClock(all.from)}, ${
    nameOfLength(all.to - all.from)}`, run?.cpu, contents.name, formatSize(contents.bytes, "B")];
  setText(find("#source b"), host);
  setText(find("#source span"), printable(facts.filter(Boolean).join(" \u00b7 ")));
}

/** @param {Mark} mark */
function showMark(mark) {
  const period = {from: Number(mark.since) || mark.time, to: mark.time};
  showWindow(windowAround(period), period.from < period.to ? period : null);
}

function showMarks() {
  const {marks} = focus;
  const key = JSON.stringify([marks.length, marks[0], marks[marks.length - 1]]);
  if (key === listed)
    return;
  listed = key;
  const kinds = [...new Set(marks.map(nameOfKind))].slice(0, 8).join(", ");
  find("#marks").hidden = marks.length === 0;
  setText(find("#marks summary"), `${countOf(marks.length, "mark")} in this time: ${kinds}` +
    (marks.length > MAX_LISTED_MARKS ? `. The last ${MAX_LISTED_MARKS} are listed.` : ""));
  find("#marks ol").replaceChildren(...marks.slice(-MAX_LISTED_MARKS).map(mark => make("li", {},
    make("button", {title: "Show this time", onclick: () => showMark(mark)}, nameOfTime(mark.time)),
    make("b", {className: toneOf(mark)}, nameOfKind(mark)), make("span", {}, textOf(mark)))));
}

export function showPicker() {
  const shown = shownWindow();
  const all = extent();
  find("#picker").hidden = find("#zoom").hidden = !all;
  find("#live").hidden = !focus.window || recording.kind === "file";
  setText(find("#no-recording"), !recording.kind ? NO_RECORDER
    : recording.error ? `The recording cannot be shown. ${recording.error}` : "");
  for (const element of document.querySelectorAll("[data-while]"))
    element.toggleAttribute("hidden", element.getAttribute("data-while") !== (focus.window ? "past" : "live"));
  showSource();
  if (!shown || !all)
    return;
  showStrip();
  showMarks();
  // Live charts move on at every tick, which must not undo what is being typed.
  if (filledFor !== JSON.stringify(linkedWindow()) || (!isTyping && !form.contains(document.activeElement))) {
    filledFor = JSON.stringify(linkedWindow());
    isTyping = false;
    end.setCustomValidity("");
    start.value = dateAndClock(Math.floor(shown.from)).replace(" ", "T");
    end.value = dateAndClock(Math.ceil(shown.to)).replace(" ", "T");
  }
  const picked = focus.times.length > 0 ? pickedPeriod() : shown;
  const download = /** @type {HTMLAnchorElement} */ (find("#download"));
  download.href = addressOf("recording", [], picked);
  download.title = `Download ${nameOfPeriod(picked)} as a .pmud file`;
  setText(download, focus.period ? "Download the selection" : "Download");
}

/**
 * Returns whether it is one of the keys that move the window.
 * @param {string} key
 */
export function onZoomKey(key) {
  const action = new Map([["+", zoomIn], ["=", zoomIn], ["-", zoomOut], ["[", () => pan(-1)], ["]", () => pan(1)]])
    .get(key);
  if (!action || !canZoom())
    return false;
  action();
  return true;
}

form.addEventListener("input", () => {
  isTyping = true;
  end.setCustomValidity("");
});
form.addEventListener("submit", event => {
  event.preventDefault();
  const [from, to] = [start, end].map(input => new Date(input.value).getTime() / 1000);
  const all = extent();
  if (!all)
    return;
  end.setCustomValidity(!(from < to) ? "The end must be after the start."
    : to <= all.from || from >= all.to ? `The recording covers ${nameOfPeriod(all)}.` : "");
  if (form.reportValidity())
    showWindow({from: Math.max(from, all.from), to: Math.min(to, all.to)});
});
for (const button of document.querySelectorAll("[data-last]"))
  button.addEventListener("click", () => showLast(Number(button.getAttribute("data-last"))));
for (const button of document.querySelectorAll("[data-key]"))
  button.addEventListener("click", () => onZoomKey(button.getAttribute("data-key") ?? ""));
find("#live").onclick = showLive;
find("#open-config").onclick = openConfig;
