// Times in the reader's own zone, and durations for charts.

const TIME = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const today = new Intl.DateTimeFormat(undefined, TIME);
const otherDay = new Intl.DateTimeFormat(undefined, { day: "numeric", month: "short", ...TIME });
const wholeDay = new Intl.DateTimeFormat(undefined, { dateStyle: "full" });
const withZone = new Intl.DateTimeFormat(undefined, { ...TIME, timeZoneName: "short" });

export function clock(date) {
  return (date.toDateString() === new Date().toDateString() ? today : otherDay).format(date);
}

export function localise(page) {
  for (const time of page.querySelectorAll("time")) {
    time.title = time.textContent;
    const date = new Date(time.dateTime);
    time.textContent = time.closest("#freshness") ? withZone.format(date) : clock(date);
  }
  const zone = today.resolvedOptions().timeZone;
  for (const field of page.querySelectorAll("input[name=zone]")) field.value = zone;
  for (const name of page.querySelectorAll("[data-zone]")) name.textContent = zone;
  let above;
  for (const heading of page.querySelectorAll("[data-day]")) {
    const day = wholeDay.format(new Date(heading.dataset.day));
    heading.firstElementChild.textContent = day;
    heading.hidden = day === above;
    above = day;
  }
}

export function duration(seconds) {
  const units = [[2 * 86400, 86400, "d"], [3600, 3600, "h"], [60, 60, "min"], [0.1, 1, "s"]];
  const [, size, unit] = units.find(([from]) => seconds >= from) ?? [0, 0.001, "ms"];
  return seconds ? `${+(seconds / size).toFixed(1)} ${unit}` : "0";
}
