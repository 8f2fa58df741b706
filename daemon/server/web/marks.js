// Triggers, reloads, restarts, failures and jumps of the clock, and the times that were not recorded.
import {palette} from "./dom.js";
import {focus} from "./focus.js";
import {nameOfTime, printable} from "./format.js";

/** @typedef {import("./recording.js").Mark} Mark */

const REACH_PIXELS = 6;
const MAX_TEXTS = 4;
const MIN_LABELLED_WIDTH = 380;

/** The style sheet has a colour of each of these names. */
const TONES = new Map([
  ["trigger", "bad"], ["failure", "warn"], ["reload_failed", "warn"], ["loss", "warn"], ["clock", "warn"],
  ["recovery", "good"],
]);

/** @param {Mark} mark */
export const toneOf = mark => TONES.get(mark.kind) ?? "faint";

/** @param {Mark} mark */
export const nameOfKind = mark => printable(String(mark.kind)).replace("_", " ").slice(0, 20);

/** @param {Mark} mark */
export const textOf = mark => printable(String(mark.text ?? mark.kind));

/** @param {CanvasRenderingContext2D} context @param {Dygraph} graph */
export function paintGaps(context, graph) {
  const area = graph.getArea();
  context.fillStyle = palette("--gap")[0];
  for (const {from, to} of focus.gaps) {
    const left = Math.max(graph.toDomXCoord(from), area.x);
    context.fillRect(left, area.y, Math.max(graph.toDomXCoord(to) - left, 1), area.h);
  }
}

/**
 * A line for each mark, and its kind where there is room. Of marks that share a pixel, a trigger is drawn.
 * @param {CanvasRenderingContext2D} context @param {Dygraph} graph
 * @param {boolean} wantsLabels On a heat map, a label would cover values.
 */
export function paintMarks(context, graph, wantsLabels) {
  const area = graph.getArea();
  /** @type {Map<number, Mark>} */
  const byPixel = new Map();
  for (const mark of focus.marks) {
    const x = Math.min(Math.round(graph.toDomXCoord(mark.time)), area.x + area.w - 1);
    if (x >= area.x && byPixel.get(x)?.kind !== "trigger")
      byPixel.set(x, mark);
  }
  const places = [...byPixel.keys()].sort((a, b) => a - b);
  context.font = `10px ${getComputedStyle(document.body).fontFamily}`;
  for (const [x, mark] of byPixel) {
    const label = nameOfKind(mark);
    const room = (places.find(other => other > x) ?? area.x + area.w) - x - 14;
    context.fillStyle = palette(`--${toneOf(mark)}`)[0];
    if (wantsLabels && area.w >= MIN_LABELLED_WIDTH && context.measureText(label).width <= room)
      context.fillText(label, x + 7, area.y + 10);
    for (let y = area.y; y < area.y + area.h; y += 6)
      context.fillRect(x, y, 1, 3);
    context.fill(new Path2D(`M${x - 3.5} ${area.y}h8l-4 6z`));
  }
}

/**
 * The lines that tell of the marks at a place in a chart, or in a time.
 * @param {Dygraph} graph @param {number} left @param {number} right In pixels.
 */
export function describeMarks(graph, left, right) {
  const [from, to] = [left - REACH_PIXELS, right + REACH_PIXELS].map(x => graph.toDataXCoord(x));
  const near = focus.marks.filter(({time}) => from <= time && time <= to)
    .sort((a, b) => Number(b.kind === "trigger") - Number(a.kind === "trigger"));
  const lines = near.slice(0, MAX_TEXTS).map(mark => `${nameOfTime(mark.time)} ${textOf(mark)}`);
  return near.length > MAX_TEXTS ? [...lines, `and ${near.length - MAX_TEXTS} more`] : lines;
}
