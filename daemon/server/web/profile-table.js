// The table of the hottest functions in the profile's dialog, or of those that changed most.
import {find, make} from "./dom.js";
import {printable} from "./format.js";

/** @typedef {{name: string, library: string, self_share: number, total_share: number}} Hot */

export const TABLE_ROWS = 15;
/** How many functions of each range a comparison asks for. */
export const COMPARED_ROWS = 5000;

/** @param {number | undefined} share */
const percent = share => share === undefined ? "\u2013" : `${(100 * share).toFixed(2)}%`;

/** @param {string[]} headings @param {[string[], Hot][]} rows */
function fill(headings, rows) {
  /** @type {(tag: "th" | "td", texts: string[]) => HTMLElement[]} */
  const numbers = (tag, texts) => texts.map(text => make(tag, {className: "number"}, text));
  find("#profile-table").hidden = rows.length === 0;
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
 * @param {Hot[]} before @param {Hot[]} after
 * @param {boolean} growthFirst A burst takes its share from all else, so the losers say little.
 */
export function showComparison(before, after, growthFirst) {
  /** @type {(row: Hot) => string} */
  const keyOf = ({name, library}) => JSON.stringify([name, library]);
  // A function that a cut list lacks may still have had samples.
  const [shareBefore, shareAfter] = [before, after].map(rows => {
    const shares = new Map(rows.map(row => [keyOf(row), row.self_share]));
    return (/** @type {Hot} */ row) => shares.get(keyOf(row)) ?? (rows.length < COMPARED_ROWS ? 0 : undefined);
  });
  /** @param {Hot} row */
  const change = row => (shareAfter(row) ?? 0) - (shareBefore(row) ?? 0);
  const all = [...new Map([...after, ...before].map(row => [keyOf(row), row])).values()]
    .filter(row => shareAfter(row) || shareBefore(row))
    .map(row => ({row, points: 100 * change(row)}))
    .sort((a, b) => growthFirst ? b.points - a.points : Math.abs(b.points) - Math.abs(a.points));
  fill(["Self", "Before", "Change"], all.map(({row, points}) =>
    [[percent(shareAfter(row)), percent(shareBefore(row)), `${points > 0 ? "+" : ""}${points.toFixed(2)}`], row]));
}
