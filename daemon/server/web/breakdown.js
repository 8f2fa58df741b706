// The list of a breakdown over a span. For rates, its rows add up to the total.
import {focus} from "./focus.js";
import {highest, mean} from "./model.js";

/**
 * @typedef {import("./model.js").Metric} Metric
 * @typedef {import("./model.js").Values} Values
 * @typedef {import("./cards.js").Entry} Entry
 * @typedef {Entry & {value: number | null, isLowerBound?: boolean}} Reading
 */

const MAX_ROWS = 10;
/** The history has six digits, so a difference under this share of the total is only rounding. */
const ROUNDING = 2e-5;
/** The means of many recorded ticks have about three. */
const COARSE_ROUNDING = 3e-3;

/**
 * For each tick, what the total has beyond these rows.
 * @param {Values} total @param {{values: Values}[]} rows
 */
function restOf(total, rows) {
  return total.map((value, i) => {
    if (value === null)
      return null;
    const rest = rows.reduce((left, row) => left - (row.values[i] ?? 0), value);
    return Math.abs(rest) > (focus.isCoarse ? COARSE_ROUNDING : ROUNDING) * Math.abs(value) ? rest : 0;
  });
}

/** @param {Reading[]} readings */
function highestFirst(readings) {
  return readings.sort((a, b) => (b.value ?? -Infinity) - (a.value ?? -Infinity) || highest([b]) - highest([a]))
    .slice(0, MAX_ROWS);
}

/**
 * The number of rows does not depend on the span, so the card keeps its height under the pointer.
 * @param {Metric} metric @param {Entry[]} entries @param {number[]} durations
 * @param {import("./model.js").Span} span
 * @returns {Reading[]}
 */
export function rank(metric, entries, durations, span) {
  const total = metric.values;
  const readings = entries.map(entry => ({...entry, value: mean(entry.values, durations, span)}));
  if (metric.type === "gauge")
    return highestFirst(readings);

  // In a tick in which a label set had no row, its hits are in "other". So all rows cover the same ticks.
  const unnamed = restOf(total, entries);
  const rows = highestFirst(readings.map(reading => {
    if (reading.value === null || mean(total, durations, span) === null)
      return reading;
    const values = total.map((value, i) => value === null ? null : reading.values[i] ?? 0);
    const isLowerBound = unnamed.some((rest, i) => i >= span[0] && i <= span[1] && rest && reading.values[i] === null);
    return {...reading, value: mean(values, durations, span), isLowerBound};
  }));
  if (entries.length <= MAX_ROWS && !unnamed.some(Boolean))
    return rows;
  const values = restOf(total, rows);
  return [...rows, {name: "other", title: "The total without the rows above", colour: "transparent", values,
                    value: mean(values, durations, span)}];
}
