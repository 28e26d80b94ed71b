// Feeds a queue's charts from the history API.

import { createPlot } from "./plot.js";
import { TASK_CHARTS } from "./task-charts.js";
import { clock, duration } from "./times.js";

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

async function load() {
  if (Date.now() < dueAt) return;
  dueAt = Infinity;
  try {
    const url = document.getElementById("history").href;
    const reply = await fetch(url, { signal: AbortSignal.timeout(30000) });
    if (!reply.ok) throw new Error(reply.statusText);
    shown = await reply.json();
  } catch {
    dueAt = 0;
    note("The history could not be loaded, so the charts are not up to date.");
    return;
  }
  // A long range gains a row only now and then.
  dueAt = Date.now() + Math.min(500 * shown.step_s, 60000);
  draw();
}

function draw() {
  const first = shown.series.at[0] ?? shown.since;
  const isYoung = first - shown.since > (shown.until - shown.since) / 10;
  const begins = isYoung ? `The history in this range begins at ${clock(new Date(1000 * first))}. ` : "";
  note(`${begins}Rates are averages over ${duration(shown.rate_window_s)}.`);
  if (!plots.length) {
    const places = [...document.querySelectorAll("[data-chart]")];
    plots = places.map((place) => createPlot(place, CHARTS[place.dataset.chart]));
  }
  for (const plot of plots) plot.show(shown, isYoung ? first : shown.since);
}

function note(text) {
  document.getElementById("chart-note").textContent = text;
}

document.addEventListener("refreshed", load);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const plot of plots.splice(0)) plot.destroy();
  if (shown) draw();
});
load();
