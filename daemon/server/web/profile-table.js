// The table of the hottest functions in the profile's dialog, or of those that changed most.
import {find, make} from "./dom.js";
import {formatValue, printable} from "./format.js";

/**
 * @typedef {{name: string, library: string, self: number, total: number, self_share: number, total_share: number}} Hot
 * @typedef {{rows: Hot[], event: string, unit: string, seconds: number}} Table `seconds` were sampled.
 */

export const TABLE_ROWS = 15;
/** How many functions of each range a comparison asks for. */
export const COMPARED_ROWS = 5000;
const UNITS_PER_SECOND = new Map([["nanoseconds", 1e9], ["microseconds", 1e6]]);

/** @param {number} share */
const percent = share => `${(100 * share).toFixed(2)}%`;

/** @param {string[]} headings @param {[string[], Hot][]} rows */
function fill(headings, rows, caption = "") {
  /** @type {(tag: "th" | "td", texts: string[]) => HTMLElement[]} */
  const numbers = (tag, texts) => texts.map(text => make(tag, {className: "number"}, text));
  find("#profile-table").hidden = rows.length === 0;
  find("#profile-table caption").textContent = caption;
  find("#profile-headings").replaceChildren(...numbers("th", headings), make("th", {}, "Function"),
    make("th", {}, "Library"));
  find("#profile-rows").replaceChildren(...rows.slice(0, TABLE_ROWS).map(([texts, {name, library}]) => make("tr", {},
    ...numbers("td", texts), make("td", {title: name}, printable(name)),
    make("td", {title: library}, printable(library.slice(library.lastIndexOf("/") + 1))))));
}

/** @param {Hot[]} rows */
export function showTable(rows) {
  fill(["Self", "Total"], rows.map(row => [[percent(row.self_share), percent(row.total_share)], row]));
}

/**
 * Compares amounts a second. Unlike a share, such an amount stays the same when other functions grow.
 * @param {Table} before @param {Table} after
 * @param {boolean} growthFirst In a burst, what shrank has only made room.
 */
export function showComparison(before, after, growthFirst) {
  /** @type {(row: Hot) => string} */
  const keyOf = ({name, library}) => JSON.stringify([name, library]);
  const perSecond = UNITS_PER_SECOND.get(after.unit);
  const [ratesBefore, ratesAfter] = [before, after].map(({rows, seconds}) => {
    const divisor = seconds * (perSecond ?? 1);
    const rates = new Map(rows.map(row => [keyOf(row), {self: row.self / divisor, total: row.total / divisor}]));
    // A function that a cut list lacks may still have had samples.
    return (/** @type {Hot} */ row) =>
      rates.get(keyOf(row)) ?? (rows.length < COMPARED_ROWS ? {self: 0, total: 0} : undefined);
  });
  const changes = [...new Map([...after.rows, ...before.rows].map(row => [keyOf(row), row])).values()].map(row => {
    const [old, now] = [ratesBefore(row), ratesAfter(row)];
    const change = (now?.total ?? 0) - (old?.total ?? 0);
    // All callers of a function have its change too. Weighing a change by its part of the row puts the
    // function in which it began above those, such as main(), that also have what did not change.
    const weighed = change * Math.abs(change) / ((now?.total ?? 0) + (old?.total ?? 0)) || 0;
    return {row, old, now, change, own: (now?.self ?? 0) - (old?.self ?? 0),
            rank: growthFirst ? weighed : Math.abs(weighed)};
  }).sort((a, b) => b.rank - a.rank || Math.abs(b.own) - Math.abs(a.own));

  /** @param {number | undefined} rate */
  const text = rate => formatValue(rate ?? null, perSecond ? "s/s" : "/s");
  const what = !perSecond ? `Events (${printable(after.event)})`
    : "left_out_weight" in after ? "Time blocked" : "CPU time";
  fill(["Total", "Before", "Change", "Own change"], changes.slice(0, TABLE_ROWS).map(({row, old, now, change, own}) => [
    [text(now?.total), text(old?.total),
     ...[change, own].map(rate => old && now ? (rate > 0 ? "+" : "") + text(rate) : text(undefined))], row,
  ]), `${what} a second. All but the own change include the function's callees.`);
}
