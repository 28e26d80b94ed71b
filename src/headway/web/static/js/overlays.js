// What a chart shows besides its lines: incidents, limits and deploys.

import { createLabeller } from "./labels.js";
import { colour } from "./style.js";
import { duration } from "./times.js";

const LABEL_LENGTHS = [18, 8];
const NEAR_PX = 6;

// Behind the lines.
export function drawBands(plot, incidents) {
  const { ctx, bbox } = plot;
  const unit = devicePixelRatio;
  ctx.save();
  for (const { incident, from, width } of bands(plot, incidents)) {
    ctx.fillStyle = `${colour(incident.status)}14`;
    ctx.fillRect(from, bbox.top, width, bbox.height);
    ctx.fillStyle = colour(incident.status);
    ctx.fillRect(from, bbox.top - 2 * unit, width, 2 * unit);
  }
  ctx.restore();
}

// On top of the lines. Where room is short, what comes first here keeps its label.
export function drawMarks(plot, { limit, incidents, deploys }) {
  const { bbox } = plot;
  const unit = devicePixelRatio;
  const right = bbox.left + bbox.width;
  const levels = limit ? [["critical", limit.critical_s], ["warning", limit.warn_s]] : [];
  const limits = levels
    .map(([level, seconds]) => ({ level, seconds, y: Math.round(plot.valToPos(seconds, "y", true)) }))
    .filter(({ y }) => y >= bbox.top);
  const marks = deploys
    .map(({ label, at }) => ({ label, x: Math.round(position(plot, at)) }))
    .filter(({ x }) => x >= bbox.left && x <= right);
  for (const { level, y } of limits) line(plot, level, [4, 4], [bbox.left, y], [right, y]);
  for (const { x } of marks) line(plot, "faint", [1.5, 2.5], [x, bbox.top], [x, bbox.top + bbox.height]);

  const { write, height } = createLabeller(plot);
  const rows = [0, 1, 2, 3].map((row) => bbox.top + 3 * unit + row * height);
  for (const { level, seconds, y } of limits) {
    const steps = [0, 1, 2, 3].map((step) => bbox.left + (4 + 100 * step) * unit);
    write(`${level} ${duration(seconds)}`, level, () => steps.map((x) => [x, y - height]));
  }
  for (const { incident, from, width } of bands(plot, incidents)) {
    const places = (needed) => (needed + 6 * unit < width ? rows.map((y) => [from + 3 * unit, y]) : []);
    write(incident.cause.replaceAll("_", " "), incident.status, places);
  }
  for (const { label, x } of marks) {
    // A label that ran across another deploy's line could be taken for that one's.
    const isClear = (left, width) => marks.every((other) => other.x < left || other.x > left + width);
    const sides = (width) => [x + 3 * unit, x - 3 * unit - width].filter((left) => isClear(left, width));
    const places = (width) => sides(width).flatMap((left) => rows.map((y) => [left, y]));
    LABEL_LENGTHS.some((length) => write(shortened(label, length), "faint", places));
  }
}

function shortened(text, length) {
  const letters = [...text];
  return letters.length > length ? `${letters.slice(0, length - 1).join("")}…` : text;
}

// Those under the pointer, since a crowded chart has no room for every label.
export function deploysNear(plot, deploys) {
  const pointer = plot.bbox.left + plot.cursor.left * devicePixelRatio;
  const isNear = ({ at }) => Math.abs(position(plot, at) - pointer) <= NEAR_PX * devicePixelRatio;
  return plot.cursor.left >= 0 ? deploys.filter(isNear) : [];
}

function position(plot, moment) {
  return plot.valToPos(Date.parse(moment) / 1000, "x", true);
}

function bands(plot, incidents) {
  const right = plot.bbox.left + plot.bbox.width;
  return incidents.flatMap((incident) => {
    const from = Math.max(plot.bbox.left, position(plot, incident.opened_at));
    const to = Math.min(right, incident.resolved_at ? position(plot, incident.resolved_at) : right);
    return to < from ? [] : [{ incident, from, width: Math.max(to - from, 2 * devicePixelRatio) }];
  });
}

function line({ ctx }, tone, dash, from, to) {
  ctx.save();
  Object.assign(ctx, { strokeStyle: colour(tone), lineWidth: devicePixelRatio, lineCap: "butt" });
  ctx.setLineDash(dash.map((length) => length * devicePixelRatio));
  ctx.beginPath();
  ctx.moveTo(...from);
  ctx.lineTo(...to);
  ctx.stroke();
  ctx.restore();
}
