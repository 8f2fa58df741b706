// Saves a card as a PNG file. A card is canvases and text, which are copied to where they stand.
import {make, palette} from "./dom.js";

const SCALE = 2;

/**
 * Each character is placed by itself, since the text may wrap anywhere.
 * @param {CanvasRenderingContext2D} context @param {Text} node
 */
function paintText(context, node) {
  const range = new Range();
  let end = 0;
  for (const character of node.data) {
    range.setStart(node, end);
    range.setEnd(node, end += character.length);
    const box = range.getBoundingClientRect();
    context.fillText(character, box.x, box.y + box.height / 2);
  }
}

/** @param {CanvasRenderingContext2D} context @param {DOMRect} box */
function heatRamp(context, box) {
  const gradient = context.createLinearGradient(box.left, 0, box.right, 0);
  palette("--heat").forEach((colour, i, all) => gradient.addColorStop(i / (all.length - 1), colour));
  return gradient;
}

/** @param {CanvasRenderingContext2D} context @param {Element} element */
function paint(context, element) {
  const style = getComputedStyle(element);
  const box = element.getBoundingClientRect();
  if (style.display === "none" || style.visibility === "hidden" || element.matches(".more, .to-trace, .cursor, .flag"))
    return;
  context.save();
  if (style.overflow !== "visible") {
    context.beginPath();
    context.rect(box.x, box.y, box.width, box.height);
    context.clip();
  }
  if (element.matches(".range")) {
    context.strokeStyle = palette("--accent")[0];
    context.strokeRect(box.x, box.y, box.width, box.height);
  }
  context.fillStyle = element.matches(".scale i") ? heatRamp(context, box) : style.backgroundColor;
  context.fillRect(box.x, box.y, box.width, box.height);
  context.font = `${style.fontWeight} ${style.fontSize} ${style.fontFamily}`;
  context.fillStyle = style.color;
  if (element instanceof HTMLCanvasElement)
    context.drawImage(element, box.x, box.y, box.width, box.height);
  else if (element instanceof HTMLSelectElement)
    context.fillText(element.selectedOptions[0]?.text ?? "", box.x + 4, box.y + box.height / 2);
  else
    for (const child of element.childNodes)
      if (child instanceof Text)
        paintText(context, child);
      else if (child instanceof Element)
        paint(context, child);
  context.restore();
}

/**
 * @param {HTMLElement} card @param {string} name Of the file, without its ending.
 * @param {string} caption Takes the place of the card's last line.
 */
export function savePicture(card, name, caption) {
  const box = card.getBoundingClientRect();
  const canvas = make("canvas", {width: SCALE * box.width, height: SCALE * box.height});
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(SCALE, SCALE);
  context.translate(-box.x, -box.y);
  context.textBaseline = "middle";
  paint(context, card);
  context.font = `10px ${getComputedStyle(card).fontFamily}`;
  context.fillStyle = palette("--faint")[0];
  context.fillText(caption, box.x + 14, box.bottom - 14, box.width - 28);
  make("a", {href: canvas.toDataURL(), download: `${name}.png`}).click();
}
