// Keeps the page up to date, and says so when it cannot.

import { watchFilter } from "./filter.js";
import { morph } from "./morph.js";
import { clock, localise } from "./times.js";

const EVERY_MS = 1000 * (document.querySelector("main [data-refresh]") ?? document.body).dataset.refresh;
const PATIENCE_MS = Math.max(6000, 2 * EVERY_MS);
const notice = document.getElementById("stale");
const pause = Object.assign(document.createElement("p"), { id: "paused", role: "status", hidden: true });

let freshAt = new Date();
let timer;
let newest = 0;

async function refresh() {
  clearTimeout(timer);
  const turn = ++newest;
  const result = await load();
  // A slow reply must not replace that of a later request, such as for a longer filter.
  if (turn !== newest) return;
  timer = setTimeout(refresh, document.hidden ? 6 * EVERY_MS : EVERY_MS);
  if (result.page) show(result.page);
  else markStale(result.fault);
}

async function load() {
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (reply.status === 401) return { fault: "You are logged out. Reload the page to log in." };
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (!page.getElementById("page")) return { fault: "Headway does not answer." };
    return reply.ok ? { page } : { fault: page.querySelector("main p").textContent };
  } catch {
    return { fault: "Headway does not answer." };
  }
}

function show(page) {
  // What was a page about a fault is the real one again, which may need other scripts.
  if (page.scripts.length !== document.scripts.length) return location.reload();
  const before = freshAt;
  freshAt = new Date();
  notice.hidden = true;
  document.title = page.title;
  localise(page);
  for (const id of ["freshness", "page"]) morph(document.getElementById(id), page.getElementById(id));
  markPaused(before);
  document.dispatchEvent(new Event("refreshed"));
}

function markPaused(trueAt) {
  const isPaused = Boolean(document.querySelector("[data-paused]"));
  if (isPaused && pause.hidden) {
    pause.textContent = `The selected text is paused as of ${clock(trueAt)}. Deselect it to see the present.`;
  }
  pause.hidden = !isPaused;
}

function markStale(fault) {
  const text = `This page is stale: it shows how things stood at ${clock(freshAt)}. ${fault}`;
  if (notice.textContent !== text) notice.textContent = text;
  if (notice.hidden) document.title = `Stale: ${document.title}`;
  notice.hidden = false;
}

localise(document);
watchFilter(refresh);
document.body.append(pause);
document.addEventListener("selectionchange", () => pause.hidden || !getSelection().isCollapsed || refresh());
timer = setTimeout(refresh, EVERY_MS);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
