// Feeds a queue's charts from the history API.

import { createPlot } from "./plot.js";
import { TASK_CHARTS } from "./task-charts.js";
import { clock, duration } from "./times.js";
import { zoomed, zoomTo } from "./zoom.js";

const CHARTS = {
  ...TASK_CHARTS,
  wait: {
    limit: "wait",
    lines: [{ label: "Oldest pending", column: "oldest_pending_s", quality: "oldest_pending_is" }],
  },
  run: {
    limit: "run",
    lines: [{ label: "Oldest running", column: "oldest_running_s", quality: "oldest_running_is" }],
  },
  flow: {
    lines: [
      { label: "Completions", column: "completions_per_min", colour: "ok" },
      // Dashed and on top, so that both show where they are equal.
      { label: "Arrivals", column: "arrivals_per_min", quality: "arrivals_is", dash: [4, 6] },
    ],
  },
  failures: {
    lines: [{ label: "Failed attempts", column: "failures_per_min", colour: "critical" }],
  },
};

let plots = [];
let shown;
let dueAt = 0;
let newest = 0;

async function load() {
  if (Date.now() < dueAt) return;
  dueAt = Infinity;
  const [turn, span] = [++newest, zoomed()];
  const history = await fetchHistory(span);
  // The reader has zoomed meanwhile.
  if (turn !== newest) return;
  if (!history) {
    dueAt = 0;
    note("The history could not be loaded, so the charts are not up to date.");
    return;
  }
  shown = { history, span };
  // A long range gains a row only now and then.
  dueAt = Date.now() + (span ? 60000 : Math.min(500 * history.step_s, 60000));
  draw();
}

async function fetchHistory(span) {
  const url = new URL(document.getElementById("history").href);
  if (span) {
    url.searchParams.set("range", `${span.until - span.since}s`);
    url.searchParams.set("until", new Date(1000 * span.until).toISOString());
  }
  try {
    const reply = await fetch(url, { signal: AbortSignal.timeout(30000) });
    return reply.ok ? await reply.json() : null;
  } catch {
    return null;
  }
}

function draw() {
  const { history, span } = shown;
  const first = history.series.at[0] ?? history.since;
  const isYoung = !span && first - history.since > (history.until - history.since) / 10;
  const coarsest = history.resolution_s ?? history.step_s;
  note(
    (isYoung ? `The history in this range begins at ${at(first)}. ` : "") +
      (coarsest >= 55 ? `Each point stands for up to ${duration(Math.round(coarsest / 30) * 30)} before its time. ` : "") +
      `Rates are averages over ${duration(history.rate_window_s)}. Drag across a chart to zoom in.` +
      (history.deploys.length ? " Upright dotted lines are deploys." : ""),
  );
  if (!plots.length) {
    const places = [...document.querySelectorAll("[data-chart]")];
    plots = places.map((place) => createPlot(place, CHARTS[place.dataset.chart]));
  }
  for (const plot of plots) plot.show(history, isYoung ? first : history.since);
  markZoom(span);
}

// On each chart, as the figure above it is still that of the present.
function markZoom(span) {
  for (const old of document.querySelectorAll(".zoomed")) old.remove();
  for (const place of span ? document.querySelectorAll("[data-chart]") : []) {
    const button = Object.assign(document.createElement("button"), { className: "plain", textContent: "Zoom out" });
    button.addEventListener("click", () => zoomTo(null));
    const line = Object.assign(document.createElement("p"), { className: "zoomed" });
    line.append(`Zoomed to ${at(span.since)} – ${at(span.until)}`, button);
    place.append(line);
  }
}

function at(seconds) {
  return clock(new Date(1000 * seconds));
}

function note(text) {
  document.getElementById("chart-note").textContent = text;
}

document.addEventListener("refreshed", load);
addEventListener("popstate", () => {
  dueAt = 0;
  load();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const plot of plots.splice(0)) plot.destroy();
  if (shown) draw();
});
load();
