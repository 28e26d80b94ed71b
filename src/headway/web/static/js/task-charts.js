// The charts of a task's page. Those with a `limit` show durations.

const P95 = { label: "95% within", colour: "warning" };

export const TASK_CHARTS = {
  "task-jobs": {
    lines: [
      { label: "Succeeded/min", column: "succeeded_per_min", quality: "counts_is", colour: "ok" },
      { label: "Failed/min", column: "failed_per_min", quality: "counts_is", colour: "critical" },
    ],
  },
  "task-runs": {
    limit: "none",
    least: 0.01,
    lines: [
      { label: "Median", column: "run_p50_s" },
      { ...P95, column: "run_p95_s" },
      { label: "Usual median", column: "usual_run_p50_s", colour: "faint", dash: [4, 6] },
    ],
  },
  "task-pending": { lines: [{ label: "Pending", column: "pending" }] },
  "task-waits": {
    limit: "none",
    least: 0.01,
    lines: [{ label: "Median", column: "wait_p50_s" }, { ...P95, column: "wait_p95_s" }],
  },
};
