// One chart over time: dygraphs draws it, and a pane on top takes the pointer and the keys.
import {paintBands, rangeOfBands} from "./bands.js";
import {make, palette, setText} from "./dom.js";
import {chosenSpan, focus, indexAt, moveFocus, periodOf, selectPeriod, startOf} from "./focus.js";
import {describeMarks, paintGaps, paintMarks} from "./marks.js";
import {timeTicks} from "./time-axis.js";
import {canZoom, showWindow} from "./zoom.js";

/**
 * @typedef {import("./model.js").Row & {colour: string}} Line
 *
 * @typedef {object} Drawing
 * @property {Line[]} lines
 * @property {(context: CanvasRenderingContext2D, graph: Dygraph) => void} [underlay]
 * @property {object} yAxis Options of dygraphs.
 * @property {object} [options] Likewise.
 */

const MIN_TICKS_SHOWN = 30;
const MIN_DRAG_PIXELS = 4;

// Drop dygraphs' legend plugin. It writes names as HTML, and uses inline styles, which the
// Content-Security-Policy forbids.
Dygraph.PLUGINS.splice(0, Infinity, Dygraph.Plugins.Axes, Dygraph.Plugins.Grid);

/**
 * The rows for dygraphs. A recorded point is level over the time that it covers, so that it stands
 * beside the right marks at any zoom, and so that a gap begins where it did.
 * @param {Line[]} lines
 */
function tableOf(lines) {
  return focus.times.flatMap((time, i) => {
    const values = lines.map(line => line.values[i] ?? null);
    return focus.window ? [[startOf(i), ...values], [time, ...values]] : [[time, ...values]];
  });
}

/** @type {WeakMap<Element, Plot>} */
const plots = new WeakMap();

// Only what is on the screen is drawn.
const visibilityObserver = new IntersectionObserver(entries => {
  for (const entry of entries)
    plots.get(entry.target)?.setVisible(entry.isIntersecting);
}, {rootMargin: "200px"});

const sizes = new ResizeObserver(entries => {
  for (const entry of entries)
    plots.get(entry.target)?.paint();
});

export class Plot {
  /** @param {string} label */
  constructor(label) {
    this.canvas = make("div", {className: "canvas"});
    this.cursor = make("div", {className: "cursor", hidden: true});
    this.range = make("div", {className: "range", hidden: true});
    this.flag = make("div", {className: "flag", ariaLive: "polite"});
    this.glass = make("div", {className: "glass", tabIndex: 0, ariaLabel: `Chart of ${label}`},
      this.range, this.cursor, this.flag);
    this.glass.setAttribute("role", "application");
    this.element = make("div", {className: "plot"}, this.canvas, this.glass);
    /** @type {Dygraph | null} */
    this.graph = null;
    /** @type {(() => Drawing) | null} */
    this.describe = null;
    this.size = "";
    this.isVisible = false;
    /**
     * Where a drag began.
     * @type {{x: number, time: number, isDrag: boolean, clearsRange: boolean,
     *   period: import("./link.js").Period | null} | null}
     */
    this.press = null;
    /**
     * For each finger on the chart, by its pointer's id, the time that it touched and where it is now.
     * @type {Map<number, {time: number, x: number}>}
     */
    this.fingers = new Map();
    /**
     * The value on the y axis that the pointer is at.
     * @type {number | null}
     */
    this.pointedY = null;
    /**
     * For a chart on which a click picks something, within the selected range if there is one.
     * @type {(() => void) | null}
     */
    this.onClick = null;
    /** @type {() => void} */
    this.onDrag = () => focus.onPick();
    /**
     * Returns whether the chart's card has taken the key.
     * @type {(key: string) => boolean}
     */
    this.onOwnKey = () => false;
    this.listen();
    plots.set(this.element, this);
    visibilityObserver.observe(this.element);
    sizes.observe(this.element);
  }

  destroy() {
    visibilityObserver.unobserve(this.element);
    sizes.unobserve(this.element);
    this.graph?.destroy();
    this.graph = this.describe = null;
  }

  /** @param {boolean} isVisible */
  setVisible(isVisible) {
    this.isVisible = isVisible;
    this.paint();
  }

  /** @param {() => Drawing} describe Called only while the chart is on screen. */
  draw(describe) {
    this.describe = describe;
    this.paint();
  }

  paint() {
    const {times} = focus;
    const {clientWidth: width, clientHeight: height} = this.element;
    if (!this.isVisible || !this.describe || times.length === 0 || width === 0)
      return;
    const {lines, yAxis, options, underlay} = this.describe();
    const last = times[times.length - 1];
    const file = tableOf(lines);
    const {from, to} = focus.window ?? {from: Math.min(times[0], last - MIN_TICKS_SHOWN * focus.interval), to: last};
    const axis = {axisLabelFontSize: 10, axisLineColor: palette("--grid")[0], gridLineColor: palette("--grid")[0]};
    const all = {
      labels: ["time", ...lines.map((_, i) => `line${i}`)],
      colors: lines.map(line => line.colour),
      dateWindow: [from, to],
      axes: {
        x: {...axis, ticker: timeTicks, drawGrid: false},
        y: {...axis, axisLabelWidth: 42, valueRange: rangeOfBands(lines), ...yAxis},
      },
      /** @type {(context: CanvasRenderingContext2D, area: unknown, graph: Dygraph) => void} */
      underlayCallback: (context, _, graph) => {
        context.save();
        paintGaps(context, graph);
        underlay?.(context, graph);
        paintMarks(context, graph, !underlay);
        paintBands(context, graph, lines);
        context.restore();
      },
      interactionModel: {},
      strokeWidth: focus.isCoarse ? 1 : 1.5,
      gridLineWidth: 1,
      pointSize: 1.5,
      rightGap: 1,
      xAxisHeight: 18,
      ...options,
    };
    if (!this.graph)
      this.graph = new Dygraph(this.canvas, file, {...all, width, height});
    else
      this.graph.updateOptions({...all, file});
    if (this.size && this.size !== `${width} ${height}`)
      this.graph.resize(width, height);
    this.size = `${width} ${height}`;
    this.showFocus();
  }

  showFocus() {
    const {graph} = this;
    const span = chosenSpan();
    if (!graph || !this.isVisible)
      return;
    this.cursor.hidden = !span || focus.range !== null;
    this.range.hidden = focus.range === null;
    if (!span)
      return;
    const left = Math.max(graph.toDomXCoord(startOf(span[0])), graph.getArea().x);
    const right = Math.min(graph.toDomXCoord(focus.times[span[1]]), graph.getArea().x + graph.getArea().w);
    this.cursor.style.left = `${(focus.window ? (left + right) / 2 : right) - 1}px`;
    this.range.style.left = `${left}px`;
    this.range.style.width = `${right - left}px`;
  }

  /**
   * Shows the text of the marks between two places, or with none hides it.
   * @param {number[]} places In pixels.
   */
  showFlag(...places) {
    const [left, right = left] = places;
    setText(this.flag, this.graph && places.length > 0 ? describeMarks(this.graph, left, right).join("\n") : "");
    this.flag.classList.toggle("left", left > this.glass.clientWidth / 2);
  }

  /** @param {MouseEvent} event */
  xOf(event) {
    return event.clientX - this.glass.getBoundingClientRect().left;
  }

  /** @param {PointerEvent} event */
  timeAt(event) {
    return focus.times[indexAt(this.graph?.toDataXCoord(this.xOf(event)) ?? Infinity)];
  }

  /** @param {MouseEvent} event */
  point(event) {
    this.pointedY = this.graph?.toDataYCoord(event.clientY - this.glass.getBoundingClientRect().top) ?? null;
    this.showFlag(this.xOf(event));
  }

  /** @param {PointerEvent} event */
  onPress(event) {
    if (event.pointerType === "touch" && this.graph && canZoom())
      this.fingers.set(event.pointerId, {time: this.graph.toDataXCoord(this.xOf(event)), x: this.xOf(event)});
    if (this.fingers.size > 1) {
      this.cancelPress();
      return;
    }
    const time = this.timeAt(event);
    const {range, period} = focus;
    const keepsRange = this.onClick && range && range[0] <= time && time <= range[1];
    this.glass.setPointerCapture(event.pointerId);
    this.press = {x: event.clientX, time, isDrag: false, clearsRange: range !== null && !keepsRange, period};
    this.point(event);
    focus.isHeld = event.pointerType !== "mouse";
    if (!keepsRange)
      moveFocus(time, null);
  }

  /** Puts back the selection that the press has replaced. */
  cancelPress() {
    const {press} = this;
    this.press = null;
    if (press?.period)
      selectPeriod(press.period);
    else if (press)
      moveFocus(null, null);
  }

  /** Shows the window in which two fingers are on the times that they first touched. */
  endPinch() {
    const [a, b] = this.fingers.values();
    const area = this.graph?.getArea();
    const secondsPerPixel = (b.time - a.time) / (b.x - a.x);
    if (!area || !(secondsPerPixel > 0 && secondsPerPixel < Infinity))
      return;
    const from = a.time - (a.x - area.x) * secondsPerPixel;
    showWindow({from, to: from + area.w * secondsPerPixel});
  }

  /** @param {PointerEvent} event */
  onRelease(event) {
    const {press} = this;
    this.press = null;
    if (this.fingers.size > 1)
      this.endPinch();
    this.fingers.clear();
    const dragged = press?.isDrag && focus.period;
    if (dragged && !focus.window) {
      this.onDrag();
    } else if (dragged && !event.shiftKey) {
      // Back returns to the view from before the drag.
      this.press = press;
      this.cancelPress();
      showWindow(dragged);
    }
    return press !== null && !press.isDrag && !press.clearsRange;
  }

  /** @param {PointerEvent} event */
  onMove(event) {
    const {press} = this;
    const finger = this.fingers.get(event.pointerId);
    if (finger)
      finger.x = this.xOf(event);
    if (event.pointerType === "touch" && !press)
      return;
    this.point(event);
    if (press && (press.isDrag || Math.abs(event.clientX - press.x) >= MIN_DRAG_PIXELS)) {
      press.isDrag = true;
      moveFocus(this.timeAt(event), press.time);
    } else if (focus.period) {
      focus.onChange();
    } else {
      focus.isHeld = focus.isHeld && event.pointerType !== "mouse";
      moveFocus(this.timeAt(event), null);
    }
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const {times, range} = focus;
    const from = indexAt(focus.cursor ?? Infinity);
    const moves = new Map([["ArrowLeft", from - 1], ["ArrowRight", from + 1], ["PageUp", from - 10],
                           ["PageDown", from + 10], ["Home", 0], ["End", Infinity]]);
    const to = moves.get(event.key);
    if (this.onOwnKey(event.key)) {
      event.stopPropagation();
    } else if (event.key === "Enter") {
      focus.onPick();
    } else if (to !== undefined && !event.altKey && !event.metaKey) {
      const anchor = range ? range[range[0] === focus.cursor ? 1 : 0] : times[from];
      moveFocus(times[Math.min(Math.max(to, 0), times.length - 1)], event.shiftKey ? anchor : null);
      const at = indexAt(focus.cursor ?? Infinity);
      this.showFlag(...Object.values(periodOf([at, at])).map(time => this.graph?.toDomXCoord(time) ?? 0));
    } else {
      return;
    }
    event.preventDefault();
  }

  listen() {
    const {glass} = this;
    const leave = () => {
      this.pointedY = null;
      if (!focus.isHeld || document.activeElement !== glass)
        this.showFlag();
      if (focus.period || focus.isHeld)
        focus.onChange();
      else
        moveFocus(null, null);
    };
    let isClick = false;
    glass.onpointerdown = event => {
      if (event.button === 0)
        this.onPress(event);
    };
    glass.onpointerup = event => {
      isClick = this.onRelease(event);
    };
    // A dialog that opened when a finger was lifted would get the click that follows.
    glass.onclick = event => {
      if (!isClick || !this.onClick)
        return;
      this.point(event);
      this.onClick();
    };
    // The finger scrolls the page, so it has selected nothing.
    glass.onpointercancel = () => {
      this.fingers.clear();
      this.cancelPress();
    };
    glass.onpointermove = event => this.onMove(event);
    glass.onpointerleave = leave;
    glass.onblur = leave;
    glass.onkeydown = event => this.onKey(event);
  }
}
