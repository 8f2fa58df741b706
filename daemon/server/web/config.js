// The dialog with the config that was in force in the picked range of a recording.
import {find, make} from "./dom.js";
import {focus, pickedPeriod} from "./focus.js";
import {nameOfTime, printable} from "./format.js";
import {linked} from "./link.js";
import {LinkedDialog} from "./dialog.js";
import {recording} from "./recording.js";

const dialog = new LinkedDialog("config", []);
const choice = /** @type {HTMLSelectElement} */ (find("#config-time"));

export function openConfig() {
  const {from, to} = focus.times.length > 0 ? pickedPeriod() : focus.window ?? {from: 0, to: Infinity};
  const all = (recording.contents?.marks ?? []).filter(mark => typeof mark.config === "string" && mark.time <= to);
  // The one from before the range, and those that took its place within it.
  const marks = all.slice(Math.max(all.filter(mark => mark.time <= from).length - 1, 0));
  choice.replaceChildren(...marks.map(mark =>
    new Option(`since the ${mark.kind === "reload" ? "reload" : "start"} at ${nameOfTime(mark.time)}`)));
  choice.selectedIndex = marks.length - 1;
  choice.hidden = marks.length === 0;
  const show = () => find("#config-text").replaceChildren(
    ...(marks[choice.selectedIndex]?.config ?? "The recording has no config for this time.").split("\n").slice(0, 20000)
      .map(line => make("div", {}, printable(line.replace(/\t/g, "    ").trimEnd()) || " ")));
  choice.onchange = show;
  show();
  dialog.open("yes");
}

export function openLinkedConfig() {
  if (linked("config") && recording.contents)
    openConfig();
}
