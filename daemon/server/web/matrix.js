// The card of a counter with `by = culprit`: a table with a row for each victim and a column for each
// culprit, above the chart of the busiest pairs.
import {compared} from "./before.js";
import {BreakdownCard} from "./cards.js";
import {make, setText} from "./dom.js";
import {chosenSpan, focus, startOf} from "./focus.js";
import {SPECIAL_CULPRITS, nameOfCulprit, nameOfPeriod, printable, shortPaths} from "./format.js";
import {linked} from "./link.js";
import {recordedWaits, waitsOf} from "./waits.js";
import {canZoom} from "./zoom.js";

/**
 * @typedef {import("./waits.js").Waits} Waits
 * @typedef {{victim: string, culprits: Map<string, number>, total: number}} Row
 * @typedef {{key: string, name: string, culprits: string[]}} Column It adds up these culprits.
 */

/** A wait is counted when it ends, so a single tick says little. */
const LIVE_SECONDS = 10;
const FEW_ROWS = 12;
/** The room for the names and the fixed columns, and for each column of a named culprit. */
const FIXED_PIXELS = 730;
const COLUMN_PIXELS = 146;
const MIN_NAMED_COLUMNS = 3;
/** The keys of the columns that are not one culprit. No label value holds a NUL. */
const TOTAL = "\0total";
const MORE = "\0more";
/** Cells are in steps of 0.1 ms/s. */
const STEPS_PER_SECOND = 10000;

/** @param {number[]} values */
const sum = values => values.reduce((a, b) => a + b, 0);

/** @param {number} steps */
const formatSteps = steps => (steps / 10).toFixed(1);

/**
 * Rounds to whole steps whose sum is the rounded sum: the largest remainders are rounded up.
 * @param {number[]} values
 */
function roundTogether(values) {
  const exact = values.map(value => value * STEPS_PER_SECOND);
  const steps = exact.map(Math.floor);
  const order = [...exact.keys()].sort((a, b) => exact[b] % 1 - exact[a] % 1);
  for (const i of order.slice(0, Math.round(sum(exact)) - sum(steps)))
    steps[i]++;
  return steps;
}

/**
 * The keys with the highest numbers first.
 * @param {Map<string, number>} numbers
 */
function ranked(numbers) {
  return [...numbers].sort((a, b) => b[1] - a[1]).map(([key]) => key);
}

/**
 * Puts the keys in their former order, with the new ones last.
 * @param {string[]} keys @param {string[]} former
 */
function keepOrder(keys, former) {
  const present = new Set(keys);
  return [...new Set([...former.filter(key => present.has(key)), ...keys])];
}

/**
 * Adds or removes children at the end, so that the others keep their place on the screen.
 * @param {Element} parent @param {number} count @param {(index: number) => Element} makeChild
 */
function resize(parent, count, makeChild) {
  while (parent.children.length > count)
    parent.lastElementChild?.remove();
  while (parent.children.length < count)
    parent.append(makeChild(parent.children.length));
  return /** @type {HTMLElement[]} */ ([...parent.children]);
}

/**
 * A line for each of namespace, pod and container. A long one loses its middle.
 * @param {string} name
 */
function headingLines(name) {
  return (name.match(/\/*[^/]+\/*/g) ?? [name]).map(part => part.replace(/^(.{16}).{4,}(.{16})$/su, "$1\u2026$2"));
}

let nTables = 0;

export class MatrixCard extends BreakdownCard {
  /** @param {string} title */
  constructor(title) {
    super(title);
    this.period = make("p", {className: "period"});
    this.headings = make("tr");
    this.lines = make("tbody");
    this.table = make("table", {id: `matrix-${nTables++}`, tabIndex: 0, ariaLabel: "Victims by culprit"},
      make("thead", {}, this.headings), this.lines);
    this.table.setAttribute("role", "grid");
    this.frame = make("div", {className: "frame"}, this.table);
    this.sentence = make("p", {className: "sentence"});
    this.toggle = make("button");
    const terms = make("dl", {}, ...[...SPECIAL_CULPRITS].map(([label, {name, meaning}]) =>
      make("div", {}, make("dt", {}, `${name} `, make("code", {}, label)), make("dd", {}, meaning))));
    this.body.before(make("div", {className: "matrix"}, this.period, this.frame,
      make("div", {className: "below"}, this.sentence, this.toggle), terms));
    /** @type {Row[]} */
    this.rows = [];
    /** @type {Column[]} */
    this.columns = [];
    /** @type {Map<string, string>} */
    this.names = new Map();
    this.chosen = {victim: "", column: TOTAL};
    this.showsAll = false;
    /** @type {Waits | null} */
    this.waitsBefore = null;
    this.listen();
  }

  read() {
    super.read();
    if (!this.metric || focus.times.length === 0)
      return;
    const span = chosenSpan();
    const waits = this.findWaits(this.metric);
    this.waitsBefore = focus.window ? recordedWaits(compared.waits[1], this.metric) : null;
    setText(this.period, this.describePeriod(waits));
    // The table keeps its height, or the chart would move away from under the pointer.
    this.frame.style.visibility = waits ? "" : "hidden";
    const isSteady = span && !(focus.window && waits);
    if (isSteady && !this.frame.style.height)
      this.frame.style.height = `${this.frame.offsetHeight}px`;
    else if (!isSteady)
      this.frame.style.height = "";
    if (waits) {
      this.chooseRows(waits.victims);
      this.chooseColumns();
      this.fill();
    }
    setText(this.sentence, waits ? this.explain() : "");
  }

  /**
   * In a recording, the table is of the picked range and does not follow the cursor.
   * @param {import("./model.js").Metric} metric
   */
  findWaits(metric) {
    const span = chosenSpan();
    if (focus.window)
      return recordedWaits(compared.waits[0], metric);
    return span ? waitsOf(metric, startOf(span[0]), focus.times[span[1]])
      : waitsOf(metric, focus.times[focus.times.length - 1] - LIVE_SECONDS, Infinity);
  }

  /** @param {Waits | null} waits */
  describePeriod(waits) {
    if (waits)
      return `Milliseconds of waiting per second, ${nameOfPeriod({from: waits.start, to: waits.end})}. ` +
        "1000 is one task that waits all the time." + (this.waitsBefore ? " The small numbers are from before." : "");
    if (focus.window)
      return compared.waits[0] ? "No waits were recorded in this time." : compared.error || "Loading\u2026";
    return "The table has no numbers for this time. It covers what pmud measured while this page was open." +
      (canZoom() ? " Zoom in to read this time from the recording." : "");
  }

  /**
   * A row's waits by column in the time before, or null if they are not known.
   * @param {Row} row
   */
  rowBefore({victim}) {
    if (!this.waitsBefore)
      return null;
    const culprits = this.waitsBefore.victims.get(victim) ?? new Map();
    const row = {victim, culprits, total: sum([...culprits.values()])};
    return this.columns.map(column => this.waitOf(row, column));
  }

  /** Nothing changes places while the table has the keyboard. */
  isHeld() {
    return document.activeElement === this.table;
  }

  /** @param {Map<string, Map<string, number>>} victims */
  chooseRows(victims) {
    const totals = new Map([...victims].map(([victim, culprits]) => [victim, sum([...culprits.values()])]));
    const all = keepOrder(ranked(totals), this.isHeld() ? this.rows.map(row => row.victim) : []);
    const words = linked("filter").toLowerCase().split(/\s+/);
    const matches = all.filter(victim => words.every(word => victim.toLowerCase().includes(word)));
    const wanted = matches.length > 0 ? matches : all;
    this.rows = wanted.slice(0, this.showsAll ? Infinity : FEW_ROWS).map(victim =>
      ({victim, culprits: victims.get(victim) ?? new Map(), total: totals.get(victim) ?? 0}));
    this.toggle.hidden = wanted.length <= FEW_ROWS;
    setText(this.toggle, this.showsAll ? `Show the first ${FEW_ROWS}` : `Show all ${wanted.length} victims`);
    this.names = shortPaths([...victims].flatMap(([victim, culprits]) => [victim, ...culprits.keys()]));
  }

  chooseColumns() {
    /** @type {Map<string, number>} */
    const blame = new Map();
    for (const [culprit, wait] of this.rows.flatMap(row => [...row.culprits]))
      if (!SPECIAL_CULPRITS.has(culprit))
        blame.set(culprit, (blame.get(culprit) ?? 0) + wait);
    const named = keepOrder(ranked(blame), this.isHeld() ? this.columns.map(column => column.key) : []);
    const room = Math.max(Math.floor((this.frame.clientWidth - FIXED_PIXELS) / COLUMN_PIXELS), MIN_NAMED_COLUMNS);
    const more = named.length > room ? named.splice(room - 1) : [];
    /** @param {string} key */
    const single = key => ({key, name: this.nameOf(key), culprits: [key]});
    this.columns = [
      {key: TOTAL, name: "total", culprits: []},
      ...named.map(single),
      ...more.length > 0 ? [{key: MORE, name: `${more.length} more`, culprits: more}] : [],
      ...[...SPECIAL_CULPRITS.keys()].map(single),
    ];
  }

  /** @param {string} party A victim or a culprit. */
  nameOf(party) {
    return printable(nameOfCulprit(this.names.get(party) ?? party));
  }

  /** @param {Row} row @param {Column} column */
  waitOf(row, column) {
    return column.key === TOTAL ? row.total : sum(column.culprits.map(culprit => row.culprits.get(culprit) ?? 0));
  }

  /** The row and the column of the chosen cell. */
  position() {
    return [this.rows.findIndex(row => row.victim === this.chosen.victim),
            this.columns.findIndex(column => column.key === this.chosen.column)].map(index => Math.max(index, 0));
  }

  fill() {
    const {rows, columns} = this;
    const headings = resize(this.headings, 1 + columns.length, () => make("th", {scope: "col"}));
    setText(headings[0], "victim \u2193   waits for \u2192");
    for (const [x, {key, name}] of columns.entries()) {
      const heading = headings[1 + x];
      const parts = headingLines(name);
      for (const [i, span] of resize(heading, parts.length, () => make("span")).entries())
        setText(span, parts[i]);
      heading.title = key.startsWith("\0") ? "" : SPECIAL_CULPRITS.get(key)?.meaning ?? key;
      heading.className = key.startsWith("\0") || SPECIAL_CULPRITS.has(key) ? "special" : "";
    }

    const [chosenY, chosenX] = this.position();
    const most = Math.max(...rows.map(row => row.total));
    for (const [y, line] of resize(this.lines, rows.length, () => make("tr")).entries()) {
      const row = rows[y];
      const [head, ...cells] = resize(line, 1 + columns.length, x =>
        x > 0 ? make("td", {id: `${this.table.id}-${y}-${x - 1}`}, make("span"), make("small"))
        : make("th", {scope: "row"}, make("span"), make("small")));
      head.title = row.victim;
      setText(head.children[0], this.nameOf(row.victim));
      setText(head.children[1], this.listCulprits(row, ranked(row.culprits).slice(0, 1)));
      const waits = columns.map(column => this.waitOf(row, column));
      const steps = roundTogether(waits.slice(1));
      const before = this.rowBefore(row);
      for (const [x, cell] of cells.entries()) {
        const [now, earlier] = cell.children;
        setText(now, waits[x] > 0 ? formatSteps(x > 0 ? steps[x - 1] : sum(steps)) : "");
        setText(earlier, before && (before[x] > 0 || waits[x] > 0) ? formatSteps(before[x] * STEPS_PER_SECOND) : "");
        cell.style.setProperty("--level", x > 0 ? Math.sqrt(waits[x] / most).toFixed(2) : "0");
        cell.ariaSelected = String(y === chosenY && x === chosenX);
      }
    }
    this.table.setAttribute("aria-activedescendant", `${this.table.id}-${chosenY}-${chosenX}`);
  }

  /** @param {Row} row @param {string[]} culprits */
  listCulprits(row, culprits) {
    return culprits.map(culprit => {
      const percent = Math.round(100 * (row.culprits.get(culprit) ?? 0) / row.total);
      return `${percent || "under 1"}% for ${this.nameOf(culprit)}`;
    }).join(", ");
  }

  /** The chosen cell in words, with whole names. */
  explain() {
    const [y, x] = this.position();
    const row = this.rows[y], column = this.columns[x];
    if (!row)
      return "Nothing waited for a CPU.";
    const culprits = ranked(row.culprits).filter(culprit => column.key === TOTAL || column.culprits.includes(culprit));
    if (culprits.length === 0)
      return `${this.nameOf(row.victim)} did not wait for ${column.key === MORE ? "any of these" : column.name}.`;
    const first = culprits.filter((culprit, i) =>
      i === 0 || (i < 4 && (row.culprits.get(culprit) ?? 0) >= row.total / 100));
    return `${this.nameOf(row.victim)} waited ${this.lines.children[y].querySelector("td span")?.textContent} ms/s: ` +
      `${this.listCulprits(row, first)}${first.length < culprits.length ? ", \u2026" : "."}`;
  }

  /** @param {number} y @param {number} x */
  choose(y, x) {
    /** @type {<T>(items: T[], index: number) => T | undefined} */
    const nearest = (items, index) => items[Math.min(Math.max(index, 0), items.length - 1)];
    this.chosen = {victim: nearest(this.rows, y)?.victim ?? "", column: nearest(this.columns, x)?.key ?? TOTAL};
    this.read();
    this.table.querySelector("[aria-selected=true]")?.scrollIntoView({block: "nearest", inline: "nearest"});
  }

  listen() {
    this.toggle.onclick = () => {
      this.showsAll = !this.showsAll;
      this.read();
    };
    this.lines.onclick = ({target}) => {
      const cell = /** @type {HTMLTableCellElement | null} */ (/** @type {Element} */ (target).closest("td, th"));
      if (cell)
        this.choose(/** @type {HTMLTableRowElement} */ (cell.parentElement).sectionRowIndex, cell.cellIndex - 1);
    };
    this.table.onkeydown = event => {
      const [y, x] = this.position();
      const to = new Map([
        ["ArrowUp", [y - 1, x]], ["ArrowDown", [y + 1, x]], ["ArrowLeft", [y, x - 1]], ["ArrowRight", [y, x + 1]],
        ["PageUp", [y - 10, x]], ["PageDown", [y + 10, x]], ["Home", [y, 0]], ["End", [y, Infinity]],
      ]).get(event.key);
      if (to && !event.altKey && !event.metaKey) {
        this.choose(to[0], to[1]);
        event.preventDefault();
      }
    };
  }
}
