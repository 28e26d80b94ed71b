// One uPlot chart: its axes, lines and legend.

import { colour, drawIncidents, drawLimits, font } from "./overlays.js";
import { clock, duration } from "./times.js";

const HEIGHT = 190;
const MARKS = { at_least: "at least ", estimate: "about " };
const ROUND_DURATIONS = [
  ...[0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30],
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
  const axis = { stroke: colour("faint"), font: font(11), ticks: { show: false } };
  const options = {
    width: place.clientWidth,
    height: HEIGHT,
    padding: [8, 16, 0, 0],
    cursor: { y: false, drag: { x: false }, sync: { key: "queue" } },
    scales: {
      x: { range: () => [view.since, view.history?.until ?? 1] },
      y: { range: (plot, low, high) => [0, ceiling(high ?? 0, limit())] },
    },
    axes: [
      { ...axis, size: 28, space: 75, grid: { show: false }, values: timeLabels },
      {
        ...axis,
        size: 52,
        space: 32,
        grid: { stroke: colour("line"), width: 1 },
        ...(chart.limit && { incrs: ROUND_DURATIONS, values: (plot, ticks) => ticks.map(duration) }),
      },
    ],
    series: [
      { value: (plot, at) => (at == null ? "" : clock(new Date(1000 * at))) },
      ...chart.lines.map((line) => seriesOf(line, chart, view)),
    ],
    legend: { markers: { dash: (plot, index) => (chart.lines[index - 1].dash ? "dashed" : "solid") } },
    hooks: {
      drawClear: [(plot) => drawIncidents(plot, view.history?.incidents ?? [])],
      draw: [(plot) => limit() && drawLimits(plot, limit())],
    },
  };
  const plot = new uPlot(options, [[], ...chart.lines.map(() => [])], place);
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

// A value between two gaps makes no line, so it gets a dot.
function loneValues(plot, series) {
  const values = plot.data[series];
  const isLone = (row) => values[row] != null && values[row - 1] == null && values[row + 1] == null;
  return [...values.keys()].filter(isLone);
}

// The next limit above the data is always in view.
function ceiling(highest, limit) {
  const next = limit ? (highest < limit.warn_s ? limit.warn_s : limit.critical_s) : 1;
  return 1.15 * Math.max(highest, next);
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
