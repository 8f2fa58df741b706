// Where a point is the mean of several ticks, a band behind its line reaches from the lowest to the highest.
import {focus, startOf} from "./focus.js";
import {highest} from "./model.js";

/** @typedef {import("./plot.js").Line} Line */

const OPACITY = 0.35;
const MIN_PIXELS = 2;
/** A point that stands out from both its neighbours by this share of the chart's height is drawn in full colour. */
const SPIKE_SHARE = 0.25;

/** @param {CanvasRenderingContext2D} context @param {Dygraph} graph @param {Line[]} lines */
export function paintBands(context, graph, lines) {
  const area = graph.getArea();
  for (const {max = [], min = [], colour} of lines) {
    const [band, spikes] = [new Path2D(), new Path2D()];
    for (const [i, high] of max.entries()) {
      if (high === null)
        continue;
      const left = Math.min(Math.max(graph.toDomXCoord(startOf(i)), area.x), area.x + area.w - MIN_PIXELS);
      const top = graph.toDomYCoord(high);
      const isSpike = [i - 1, i + 1].every(j => graph.toDomYCoord(max[j] ?? 0) - top > SPIKE_SHARE * area.h);
      const width = graph.toDomXCoord(focus.times[i]) - left;
      (isSpike && width < 2 * MIN_PIXELS ? spikes : band)
        .rect(left, top, Math.max(width, MIN_PIXELS), graph.toDomYCoord(min[i] ?? high) - top);
    }
    context.fillStyle = colour;
    context.globalAlpha = OPACITY;
    context.fill(band);
    context.globalAlpha = 1;
    context.fill(spikes);
  }
}

/**
 * dygraphs scales an axis to the lines, and the bands must fit too.
 * @param {Line[]} lines
 */
export function rangeOfBands(lines) {
  const low = -highest(lines.map(({min}) => ({values: (min ?? []).map(value => -(value ?? 0))})));
  return lines.some(line => line.max) ? [1.1 * low, 1.1 * highest(lines) || 1] : null;
}
