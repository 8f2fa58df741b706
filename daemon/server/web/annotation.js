// The instructions and source of the function that was clicked in the dialog's flame graph.
import {find, make} from "./dom.js";
import {LatestRequest, Refusal, fetchText, messageOf} from "./request.js";

const listing = find("#profile-annotation");
const request = new LatestRequest();

export function hideAnnotation() {
  request.abort();
  listing.replaceChildren();
}

/** @param {string} text */
function showListing(text) {
  const rows = text.trimEnd().split("\n").map(line => {
    const row = make("div", {}, line || " ");
    const share = Number(/^ *[\d.]+% +([\d.]+)%/.exec(line)?.[1] ?? -1) / 100;
    row.className = share >= 0 ? "sampled" : /^#|^ +[\da-f]+: {2}/.test(line) ? "" : "source";
    row.style.setProperty("--share", `${share}`);
    return {row, share};
  });
  listing.replaceChildren();
  for (const {row} of rows)
    listing.append(row);
  const hottest = rows.reduce((a, b) => b.share > a.share ? b : a).row;
  listing.scrollTop = Math.max(0, hottest.offsetTop - 0.75 * listing.clientHeight);
  listing.scrollIntoView({block: "nearest"});
}

/** @param {string} source */
async function load(source) {
  const signal = request.restart();
  listing.textContent = "Loading\u2026";
  try {
    showListing(await fetchText(source, signal));
  } catch (error) {
    if (!signal.aborted)
      listing.textContent = error instanceof Refusal ? error.reason : messageOf(error);
  }
}

/**
 * The function whose code holds a frame, unless that is in no file or has no name.
 * @param {Element | null} frame
 */
function symbolOf(frame) {
  // A frame's caller is the nearest one before it that is less deep.
  for (let depth = Infinity; frame; frame = frame.previousElementSibling) {
    const own = parseInt(frame.getAttribute("data-at") ?? "");
    const [name, ...details] = (frame.firstElementChild?.textContent ?? "").split("\n");
    if (own < depth && !name.endsWith(" (inlined)"))
      return details[details.length - 1].startsWith("/") && !name.startsWith("[") ? name : null;
    depth = Math.min(depth, own);
  }
  return null;
}

/**
 * The graph's own script zooms on the same click.
 * @param {Document} graph
 * @param {(symbol: string) => string} address
 */
export function annotateOnClick(graph, address) {
  const frames = /** @type {SVGElement | null} */ (graph.querySelector("#frames[data-annotates]"));
  /** @param {Event} event */
  function annotate(event) {
    const symbol = symbolOf(/** @type {Element} */ (event.target).closest("[data-at]"));
    hideAnnotation();
    if (symbol)
      load(address(symbol));
  }
  frames?.addEventListener("click", annotate);
  frames?.addEventListener("keydown", event => event.key === "Enter" && annotate(event));
}
