// Filters the overview as one types. The server does the filtering, as it does without scripts.

const PAUSE_MS = 120;

export function watchFilter(refresh) {
  let timer;
  document.addEventListener("input", ({ target }) => {
    if (target.form?.id !== "filter") return;
    clearTimeout(timer);
    timer = setTimeout(() => {
      history.replaceState(null, "", `?${new URLSearchParams(new FormData(target.form))}`);
      refresh();
    }, PAUSE_MS);
  });
  document.addEventListener("keydown", (event) => {
    const field = document.querySelector("#filter input") ?? document.querySelector("#search input");
    if (event.key !== "/" || !field || event.target.matches("input, textarea")) return;
    event.preventDefault();
    field.focus();
  });
}
