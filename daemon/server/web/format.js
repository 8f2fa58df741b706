// Formats numbers, times, series names and PromQL queries.

/** @typedef {import("./model.js").Metric} Metric */

const PREFIXES = ["n", "\u00b5", "m", "", "k", "M", "G", "T", "P", "E"];
const SYMBOLS = new Map([
  ["seconds", "s"], ["bytes", "B"], ["joules", "J"], ["hertz", "Hz"], ["watts", "W"], ["ratio", "%"],
]);
/** @type {[number, string][]} */
const LENGTHS = [[86400, "days"], [3600, "h"], [60, "min"]];

/**
 * The symbol of a metric's unit, such as "B". It comes from a fixed list, because dygraphs renders
 * axis labels as HTML.
 * @param {Metric} metric
 */
export function symbolOf(metric) {
  // perf's metrics have perf's scale, whatever their names end in. Their help gives the unit.
  if (metric.metric)
    return metric.metric.unit === "ratio" ? "%" : "";
  const last = /([a-z]+)(_per_second)?$/.exec(metric.type === "gauge" ? metric.name : "");
  return SYMBOLS.get(metric.unit) ?? SYMBOLS.get(last?.[1] ?? "") ?? "";
}

/**
 * The unit of a metric's chart, such as "B/s" for a counter of bytes.
 * @param {Metric} metric
 */
export function unitOf(metric) {
  const symbol = metric.type === "histogram" ? "" : symbolOf(metric);
  if (metric.type === "gauge" && (metric.metric || !metric.name.endsWith("_per_second")))
    return symbol;
  return symbol === "J" ? "W" : `${symbol}/s`;
}

/**
 * Whether it is each CPU's busy time, whose rate is a share of that CPU.
 * @param {Metric} metric
 */
export function isBusyTime(metric) {
  return metric.name === "pmud_cpu_busy_seconds_total" && metric.unit === "seconds";
}

/**
 * Three significant digits, and the unit with its SI prefix: 1234 B is ["1.23", "kB"].
 * @param {number | null} value @param {string} unit @returns {[string, string]}
 */
export function split(value, unit) {
  if (value === null)
    return ["\u2013", ""];
  const rounded = Number(value.toPrecision(3));
  if (unit === "%")
    return [String(Number((100 * value).toFixed(1))), unit];
  const lowest = /^[sW]/.test(unit) ? -3 : 0;
  const step = rounded === 0 ? 0
    : Math.min(Math.max(Math.floor(Math.log10(Math.abs(rounded)) / 3), lowest), 6);
  const digits = String(Number((rounded / 1000 ** step).toPrecision(3)));
  const prefix = PREFIXES[step + 3];
  return /^[A-Za-z]/.test(unit) ? [digits, prefix + unit] : [digits + prefix, unit];
}

/** @param {number | null} value @param {string} unit */
export function formatValue(value, unit) {
  const [digits, rest] = split(value, unit);
  return /^[^/%]/.test(rest) ? `${digits} ${rest}` : digits + rest;
}

/**
 * Formats a bucket bound. Bounds are powers of two, so bytes get binary prefixes, such as KiB.
 * @param {number | null} value @param {string} symbol
 */
export function formatSize(value, symbol) {
  if (symbol !== "B" || value === null || value < 1024)
    return formatValue(value, symbol);
  const step = Math.floor(Math.log2(value) / 10);
  return `${Number((value / 1024 ** step).toPrecision(3))} ${"KMGTPE"[step - 1]}iB`;
}

/** @param {number} le The bound of a bucket of seconds. */
export function nameOfBucket(le) {
  return le === 0 ? "0 s" : `${formatValue(le / 2, "s")} \u2013 ${formatValue(le, "s")}`;
}

/** @param {number} count @param {string} noun */
export function countOf(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * Spells out the characters that are invisible, or that would reorder the text around them.
 * @param {string} text
 */
export function printable(text) {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, found => `\\u{${found.codePointAt(0)?.toString(16)}}`);
}

/**
 * Local time.
 * @param {number} seconds @param {boolean} [withTenths]
 */
export function clock(seconds, withTenths) {
  const date = new Date(Math.round(seconds * 1000));
  return date.toTimeString().slice(0, 8) + (withTenths ? `.${Math.floor(date.getMilliseconds() / 100)}` : "");
}

/**
 * Local time, as in 2026-03-01 14:05:00.
 * @param {number} seconds
 */
export function dateAndClock(seconds) {
  const date = new Date(seconds * 1000);
  const day = [date.getFullYear(), date.getMonth() + 1, date.getDate()].map(part => String(part).padStart(2, "0"));
  return `${day.join("-")} ${clock(seconds)}`;
}

/**
 * The zone of local time then, such as "UTC" or "UTC+05:30".
 * @param {number} seconds
 */
export function zoneAt(seconds) {
  const [, hours, minutes] = /GMT([+-]\d\d)(\d\d)/.exec(new Date(1000 * seconds).toTimeString()) ?? [];
  return Number(hours) || Number(minutes) ? `UTC${hours}:${minutes}` : "UTC";
}

/** @param {number} seconds */
export const dateClockAndZone = seconds => `${dateAndClock(seconds)} ${zoneAt(seconds)}`;

/** @param {number} seconds */
const dayOf = seconds => new Date(seconds * 1000).toDateString();

/**
 * Local time, with the date unless it is today.
 * @param {number} seconds @param {boolean} [withTenths] @param {number} [today] Any time of that day.
 */
export function nameOfTime(seconds, withTenths, today = Date.now() / 1000) {
  return (dayOf(seconds) === dayOf(today) ? "" : dateAndClock(seconds).slice(0, -8)) + clock(seconds, withTenths);
}

/** @param {{from: number, to: number}} period @param {boolean} [withTenths] */
export function nameOfPeriod({from, to}, withTenths = to - from < 0.95) {
  return `${nameOfTime(from, withTenths)} \u2013 ${nameOfTime(to, withTenths, from)}`;
}

/**
 * A length of time, to two or three digits.
 * @param {number} seconds
 */
export function nameOfLength(seconds) {
  const [size, unit] = LENGTHS.find(([least]) => seconds >= 2 * least) ?? [1, "s"];
  return `${Number((seconds / size).toPrecision(seconds / size < 100 ? 2 : 3))} ${unit}`;
}

/** @param {Metric} metric */
export function titleOf(metric) {
  return printable(metric.name.replace(/^pmud_|_total$/g, ""));
}

/** The values of the label `culprit` that name no cgroup. */
export const SPECIAL_CULPRITS = new Map([
  ["__self__", {name: "its own tasks", meaning: "Another task of the victim had the CPU. " +
    "Use fewer threads, or allow more CPUs."}],
  ["__throttled__", {name: "its CPU quota", meaning: "The victim had used up its CPU limit. " +
    "Raise the limit, or cpu.max."}],
  ["__host__", {name: "the host", meaning: "A task outside these services and containers had the CPU, " +
    "such as a kernel thread, or the CPU was waking up."}],
  ["__other__", {name: "unknown", meaning: "pmud could not tell who had the CPU, " +
    "or had no room for the pair (max_keys)."}],
]);

/** @param {string} culprit */
export function nameOfCulprit(culprit) {
  return SPECIAL_CULPRITS.get(culprit)?.name ?? culprit;
}

/**
 * NAMESPACE/POD/CONTAINER, or the container's name outside Kubernetes.
 * @param {Record<string, string>} labels
 */
export function nameOfContainer({namespace, pod, container, container_id: id}) {
  if (id === undefined || container === undefined)
    return undefined;
  return pod === undefined ? container : `${namespace}/${pod}/${container}`;
}

/** @param {Record<string, string>} labels */
export function isOfProcess(labels) {
  return "task_pid" in labels && "task_comm" in labels;
}

/** @param {string} path */
const lastPart = path => path.split("/").pop() || path;

/**
 * For each name that is a cgroup's path, its last part, unless that would look like another name.
 * @param {string[]} names
 */
export function shortPaths(names) {
  const pairs = [...new Set(names)].map(name => [name, name.startsWith("/") ? lastPart(name) : name]);
  /** @type {Map<string, number>} */
  const uses = new Map([...SPECIAL_CULPRITS.keys()].map(name => [name, 1]));
  for (const [, short] of pairs)
    uses.set(short, (uses.get(short) ?? 0) + 1);
  return new Map(pairs.map(([name, short]) => [name, uses.get(short) === 1 ? short : name]));
}

/**
 * Splits labels into the name of their container, process or victim and culprit, and the rest.
 * @param {Record<string, string>} labels @returns {[string[], Record<string, string>]}
 */
function splitWorkload(labels) {
  const rest = {...labels};
  /** @type {string[]} */
  const names = [];
  /** @type {(name: string, ...used: string[]) => void} */
  const take = (name, ...used) => {
    names.push(name);
    used.forEach(label => delete rest[label]);
  };
  const container = nameOfContainer(labels);
  const {cgroup, culprit, task_pid: pid} = labels;
  const place = ["cgroup", "unit", "namespace", "pod", "container", "container_id"];
  if (culprit !== undefined && (container ?? cgroup) !== undefined)
    take(`${container ?? lastPart(cgroup)} waits for ${
      culprit.startsWith("/") ? lastPart(culprit) : nameOfCulprit(culprit)}`, "culprit", ...place);
  else if (container !== undefined)
    take(container, ...place);
  if (isOfProcess(labels))
    take(pid === "__other__" ? "other processes" : `${labels.task_comm} (${pid})`, "task_pid", "task_comm");
  return [names, rest];
}

/**
 * A series' name in a legend. A cgroup is shown by the last part of its path, without its unit.
 * @param {Record<string, string>} labels
 */
export function nameOfPart(labels) {
  const [workload, {cgroup, unit, ...others}] = splitWorkload(labels);
  const place = cgroup === undefined ? unit : lastPart(cgroup);
  const names = Object.entries(others).map(([name, value]) =>
    /^\d*$/.test(value) ? `${name} ${value || "\"\""}` : value);
  return [...workload, ...place === undefined ? [] : [place], ...names].join(" \u00b7 ");
}

/**
 * Legend names without the labels and the tracepoint subsystem that all series share. Names that
 * would be the same get more: a restarted container the start of its id, and others all labels.
 * @param {{labels: Record<string, string>, id?: string}[]} parts
 */
export function namesOfParts(parts) {
  const all = parts.map(part => splitWorkload(part.labels)[1]);
  /** @type {(labels: Record<string, string>, name: string) => string} */
  const shorten = (labels, name) => {
    const system = name === "event" ? /^\w+:(?=\w{4})/.exec(labels[name])?.[0] ?? "" : "";
    return all.every(other => other[name]?.startsWith(system)) ? labels[name].slice(system.length) : labels[name];
  };
  let names = all.map((labels, i) => [...splitWorkload(parts[i].labels)[0], nameOfPart(Object.fromEntries(
    Object.keys(labels).filter(name => all.some(other => other[name] !== labels[name]))
      .map(name => [name, shorten(labels, name)])))].filter(Boolean).join(" \u00b7 "));
  /** @param {number} i */
  const isTaken = i => names.some((other, j) => j !== i && other === names[i]);
  names = parts.map(({labels}, i) => !isTaken(i) ? names[i]
    : nameOfContainer(labels) === undefined ? Object.values(labels).join(" \u00b7 ")
    : `${names[i]} \u00b7 ${labels.container_id.slice(0, 12)}`);
  return parts.map(({id}, i) => isTaken(i) && id ? `${names[i]} \u00b7 ${id.slice(0, 6)}` : names[i]);
}

/**
 * The PromQL for a chart with a line for each value of these labels.
 * @param {Metric} metric @param {string[]} by
 */
export function queryOf(metric, by) {
  const labels = ["instance", ...by].join(", ");
  if (metric.type === "gauge")
    return metric.series > 1 ? `avg by (${labels}) (${metric.name})` : metric.name;
  const rate = `rate(${metric.name}${metric.type === "histogram" ? "_count" : ""}[1m])`;
  return metric.series > 1 ? `sum by (${labels}) (${rate})` : rate;
}
