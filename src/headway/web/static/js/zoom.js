// Dragging across a chart, with a mouse or a finger, chooses a span. It is kept in the address.

const LEAST_PX = 12;
const LEAST_S = 10;

export function zoomed() {
  const match = /^#zoom=(\d{1,11})-(\d{1,11})$/.exec(location.hash);
  return match && +match[1] < +match[2] ? { since: +match[1], until: +match[2] } : null;
}

// The browser's Back undoes it.
export function zoomTo(span) {
  history.pushState(null, "", location.pathname + location.search + (span ? `#zoom=${span.since}-${span.until}` : ""));
  dispatchEvent(new Event("popstate"));
}

export function watchDrag(plot) {
  const { over } = plot;
  let start = null;
  const place = (event) => Math.min(Math.max(event.clientX - over.getBoundingClientRect().left, 0), over.clientWidth);
  const shade = (from, to) =>
    plot.setSelect({ left: Math.min(from, to), width: Math.abs(to - from), top: 0, height: over.clientHeight }, false);
  const cancel = () => {
    start = null;
    shade(0, 0);
  };
  over.addEventListener("pointerdown", (event) => {
    if (event.button || !event.isPrimary) return cancel();
    start = place(event);
    over.setPointerCapture(event.pointerId);
  });
  over.addEventListener("pointermove", (event) => start === null || shade(start, place(event)));
  over.addEventListener("pointercancel", cancel);
  over.addEventListener("pointerup", (event) => {
    const ends = [start ?? place(event), place(event)].sort((a, b) => a - b);
    cancel();
    if (ends[1] - ends[0] < LEAST_PX) return;
    const [since, until] = ends.map((x) => Math.round(plot.posToVal(x, "x")));
    zoomTo({ since: Math.min(since, until - LEAST_S), until });
  });
  over.addEventListener("dblclick", () => zoomed() && zoomTo(null));
}
