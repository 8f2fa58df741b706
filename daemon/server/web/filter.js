// Which cards match the words in the filter.
import {compared} from "./before.js";
import {focus} from "./focus.js";
import {nameOfPart} from "./format.js";
import {definitionOf} from "./model.js";
import {recordedWaits, victimsOf} from "./waits.js";

/**
 * What people call a thing that the kernel calls otherwise, and the tracepoint behind a built-in event.
 * @type {[RegExp, string][]}
 */
const OTHER_WORDS = [
  [/block[_:]|block device/, "disk storage i/o"],
  [/context.switch|runqueue|culprit/, "sched:sched_switch scheduler"],
  [/\b(net|tcp|skb):/, "network"],
  [/page.fault|kmem:|vmscan:/, "memory"],
];

/**
 * @param {string} filter @param {import("./model.js").History} history
 * @param {{title: string, metric: import("./model.js").Metric}} card
 */
export function matchesFilter(filter, history, {title, metric}) {
  if (!filter)
    return true;
  const labels = (metric.parts ?? []).flatMap(part => [nameOfPart(part.labels), ...Object.values(part.labels)]);
  const own = [title, metric.name, metric.section, metric.help, definitionOf(history, metric.section).events]
    .join(" ").toLowerCase();
  const others = OTHER_WORDS.filter(([pattern]) => pattern.test(own)).map(([, words]) => words);
  const victims = focus.window ? recordedWaits(compared.waits[0], metric)?.victims.keys() ?? [] : victimsOf(metric);
  const text = [own, ...others, ...labels, ...victims].join(" ").toLowerCase();
  return filter.toLowerCase().split(/\s+/).every(word => text.includes(word));
}
