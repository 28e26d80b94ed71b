// One uPlot chart: its axes, lines and legend.

import { deploysNear, drawBands, drawMarks } from "./overlays.js";
import { colour, font } from "./style.js";
import { clock, duration } from "./times.js";
import { watchDrag } from "./zoom.js";

const HEIGHT = 190;
const MARKS = { at_least: "at least ", estimate: "about " };
// A long number would be cut off at the edge, and read as a smaller one.
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });
const ROUND_DURATIONS = [
  ...[0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30],
  ...[1, 2, 5, 10, 15, 30].map((minutes) => 60 * minutes),
  ...[1, 2, 6, 12, 24, 48, 120, 240, 1200, 2400, 24000].map((hours) => 3600 * hours),
];

export function createPlot(place, chart) {
  const view = { history: null, since: 0 };
  const limit = () => {
    const found = view.history?.limits?.[chart.limit];
    // Unless a run limit is set, each task has its own, so no one line would be true.
    return chart.limit === "run" && found?.default ? undefined : found;
  };
  const incidents = () => view.history?.incidents ?? [];
  const deploys = () => view.history?.deploys ?? [];
  const axis = { stroke: colour("faint"), font: font(11), ticks: { show: false } };
  const options = {
    width: place.clientWidth,
    height: HEIGHT,
    padding: [8, 24, 0, 0],
    // uPlot's own dragging knows no fingers.
    cursor: { y: false, bind: { mousedown: () => null, dblclick: () => null }, sync: { key: "queue" } },
    scales: {
      x: { range: () => [view.since, view.history?.until ?? 1] },
      y: { range: (plot, low, high) => [0, ceiling(high ?? 0, limit(), chart.least)] },
    },
    axes: [
      { ...axis, size: 28, space: timeSpace, grid: { show: false }, values: timeLabels },
      {
        ...axis,
        size: 58,
        space: 32,
        grid: { stroke: colour("line"), width: 1 },
        values: (plot, ticks) => ticks.map(chart.limit ? duration : SHORT.format),
        ...(chart.limit && { incrs: ROUND_DURATIONS }),
      },
    ],
    series: [
      { value: (plot, at) => (at == null ? "" : clock(new Date(1000 * at))) },
      ...chart.lines.map((line) => seriesOf(line, chart, view)),
    ],
    legend: { markers: { dash: (plot, index) => (chart.lines[index - 1].dash ? "dashed" : "solid") } },
    hooks: {
      drawClear: [(plot) => drawBands(plot, incidents())],
      draw: [(plot) => drawMarks(plot, { limit: limit(), incidents: incidents(), deploys: deploys() })],
      setCursor: [(plot) => nameDeploys(plot, deploysNear(plot, deploys()))],
    },
  };
  const plot = new uPlot(options, [[], ...chart.lines.map(() => [])], place);
  watchDrag(plot);
  const resizing = new ResizeObserver(() => plot.setSize({ width: place.clientWidth, height: HEIGHT }));
  resizing.observe(place);

  return {
    show(history, since) {
      Object.assign(view, { history, since });
      const columns = chart.lines.map((line) => history.series[line.column]);
      plot.setData([history.series.at, ...columns]);
      if (columns.flat().some((value) => value !== null)) delete place.dataset.empty;
      else place.dataset.empty = "Unknown throughout this range";
    },
    destroy() {
      resizing.disconnect();
      plot.destroy();
    },
  };
}

function seriesOf(line, chart, view) {
  const stroke = colour(line.colour ?? "accent");
  return {
    label: line.label,
    stroke,
    width: 1.75,
    cap: "round",
    dash: line.dash?.map((length) => length * devicePixelRatio),
    fill: chart.lines.length === 1 ? `${stroke}1f` : undefined,
    points: { show: false, filter: loneValues, size: 4, fill: stroke },
    value(plot, value, series, row) {
      if (row == null) return "";
      if (value == null) return "unknown";
      const mark = MARKS[view.history.series[line.quality]?.[row]] ?? "";
      return mark + (chart.limit ? duration(value) : `${+value.toFixed(1)}`);
    },
  };
}

function nameDeploys(plot, deploys) {
  const labels = deploys.slice(0, 3).map(({ label }) => label).join(", ");
  const more = deploys.length > 3 ? ` and ${deploys.length - 3} more` : "";
  if (deploys.length) plot.over.dataset.deploys = `Deploy of ${labels}${more}`;
  else delete plot.over.dataset.deploys;
}

// A value between two gaps makes no line, so it gets a dot.
function loneValues(plot, series) {
  const values = plot.data[series];
  const isLone = (row) => values[row] != null && values[row - 1] == null && values[row + 1] == null;
  return [...values.keys()].filter(isLone);
}

// The next limit above the data is always in view. With no limit, the axis reaches `least`.
function ceiling(highest, limit, least = 1) {
  const next = limit ? (highest < limit.warn_s ? limit.warn_s : limit.critical_s) : least;
  return 1.15 * Math.max(highest, next);
}

// Labels with seconds need more room.
function timeSpace(plot, axis, since, until, width) {
  return (52 * (until - since)) / width > 30 ? 52 : 75;
}

function timeLabels(plot, ticks, axis, space, step) {
  const time = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  return ticks.map((at) => {
    const date = new Date(1000 * at);
    if (step < 60) return date.toLocaleTimeString(undefined, { ...time, second: "2-digit" });
    if (step < 86400 && (date.getHours() || date.getMinutes())) return date.toLocaleTimeString(undefined, time);
    return date.toLocaleDateString(undefined, { day: "numeric", month: "short" });
  });
}
