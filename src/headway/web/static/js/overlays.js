// What a chart shows besides its lines: limits and incidents.

import { duration } from "./times.js";

export function colour(name) {
  return getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
}

export function font(size) {
  return `${size}px ${getComputedStyle(document.body).fontFamily}`;
}

export function drawLimits(plot, limit) {
  const { ctx, bbox } = plot;
  const unit = devicePixelRatio;
  let labelledAt = -Infinity;
  ctx.save();
  Object.assign(ctx, { font: font(11 * unit), lineWidth: unit, textAlign: "left", textBaseline: "bottom" });
  ctx.setLineDash([4 * unit, 4 * unit]);
  for (const [level, seconds] of [["critical", limit.critical_s], ["warning", limit.warn_s]]) {
    const y = Math.round(plot.valToPos(seconds, "y", true));
    if (y < bbox.top) continue;
    ctx.strokeStyle = ctx.fillStyle = colour(level);
    ctx.beginPath();
    ctx.moveTo(bbox.left, y);
    ctx.lineTo(bbox.left + bbox.width, y);
    ctx.stroke();
    // Far below a high peak the two lines are close, and their labels would overlap.
    const x = bbox.left + (y - labelledAt < 14 * unit ? 100 : 4) * unit;
    ctx.fillText(`${level} ${duration(seconds)}`, x, y - 2 * unit);
    labelledAt = y;
  }
  ctx.restore();
}

export function drawIncidents(plot, incidents) {
  const { ctx, bbox } = plot;
  const unit = devicePixelRatio;
  const right = bbox.left + bbox.width;
  const position = (moment) => plot.valToPos(Date.parse(moment) / 1000, "x", true);
  ctx.save();
  Object.assign(ctx, { font: font(10 * unit), textAlign: "left", textBaseline: "top" });
  for (const incident of incidents) {
    const from = Math.max(bbox.left, position(incident.opened_at));
    const to = Math.min(right, incident.resolved_at ? position(incident.resolved_at) : right);
    if (to < from) continue;
    const width = Math.max(to - from, 2 * unit);
    const label = incident.cause.replace("_", " ");
    ctx.fillStyle = `${colour(incident.status)}14`;
    ctx.fillRect(from, bbox.top, width, bbox.height);
    ctx.fillStyle = colour(incident.status);
    ctx.fillRect(from, bbox.top - 2 * unit, width, 2 * unit);
    if (ctx.measureText(label).width + 6 * unit < width) ctx.fillText(label, from + 3 * unit, bbox.top + 3 * unit);
  }
  ctx.restore();
}
