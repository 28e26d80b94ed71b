// Writes the labels of one drawing of a chart, so that none covers another.

import { colour, font } from "./style.js";

const SIZE = 11;
const GAP = 3;

export function createLabeller(plot) {
  const { ctx, bbox } = plot;
  const unit = devicePixelRatio;
  const height = (SIZE + 2) * unit;
  const taken = [];
  const isFree = ({ x, y, width }) =>
    x >= bbox.left &&
    x + width <= bbox.left + bbox.width &&
    y >= 0 &&
    y + height <= bbox.top + bbox.height &&
    taken.every((box) => x > box.x + box.width + GAP * unit || box.x > x + width + GAP * unit || Math.abs(y - box.y) >= height);

  // `places` gives the top left corners to try, for a label's width. With none free, it is left out.
  function write(text, tone, places) {
    ctx.save();
    Object.assign(ctx, { font: font(SIZE * unit), textAlign: "left", textBaseline: "top", lineJoin: "round" });
    const { width } = ctx.measureText(text);
    const box = places(width).map(([x, y]) => ({ x, y, width })).find(isFree);
    if (box) {
      taken.push(box);
      // A rim in the colour of the panel keeps it readable on top of a line.
      Object.assign(ctx, { strokeStyle: colour("panel"), lineWidth: 3 * unit, fillStyle: colour(tone) });
      ctx.setLineDash([]);
      ctx.strokeText(text, box.x, box.y);
      ctx.fillText(text, box.x, box.y);
    }
    ctx.restore();
    return Boolean(box);
  }

  return { write, height };
}
