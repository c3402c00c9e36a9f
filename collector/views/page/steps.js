// Draws the step, the idle share, and the totals by module, operator and range.
/* global report, byId, add, asTime, asCount, asPercent, plainTable, processTitle, inGroup */
/* exported drawSteps */
"use strict";

/**
 * @typedef {{count: number, per_second: number, mean_ns: number, p50_ns: number, p99_ns: number,
 *     warm_up_ns: number} & Record<string, number | null>} Steps
 * @typedef {Owner & {name: string, steps: Steps | null, idle_share: number | null}} Process
 * @typedef {{path: string, group?: string, class: string, forward_ns: number, backward_ns: number}} Module
 * @typedef {{name: string, group?: string, launches: number, gpu_ns: number}} Total
 */

const PARTS_OF_A_STEP = ["forward", "backward", "optimizer", "communication", "other", "idle"];
const ROWS_OF_TOTALS = 200;

/** @param {Process} process */
function stepRow({ name, pid, rank, steps, idle_share }) {
  const parts = PARTS_OF_A_STEP.map(part => ({ part, ns: (steps && steps[`${part}_ns`]) || 0 })).filter(({ ns }) => ns);

  return [
    `${name} (${processTitle({ pid, rank })})`,
    idle_share === null ? "not known" : asPercent(idle_share, 1),
    ...(steps ? [asCount(steps.count), asTime(steps.mean_ns), asTime(steps.p50_ns), asTime(steps.p99_ns)]
              : ["no loop", "", "", ""]),
    parts.map(({ part, ns }) => `${part} ${asTime(ns)}`).join(", "),
  ];
}

/** @param {string} title @param {string[]} titles @param {string[][]} rows */
function drawTotals(title, titles, rows) {
  if (!rows.length) return;
  const details = /** @type {HTMLDetailsElement} */ (add(byId("totals"), "details"));

  details.open = byId("totals").hidden;
  byId("totals").hidden = false;
  add(details, "summary", `${title}: ${asCount(rows.length)}` +
    (rows.length > ROWS_OF_TOTALS ? `, of which the top ${ROWS_OF_TOTALS} are shown` : ""));
  plainTable(details, titles, rows.slice(0, ROWS_OF_TOTALS));
}

function drawSteps() {
  /** @param {number} ns */
  const share = ns => asPercent(ns, report.whole_gpu_ns);
  /** @param {Total} row */
  const totalRow = row => [share(row.gpu_ns), asTime(row.gpu_ns), asCount(row.launches), inGroup(row, row.name)];
  const processes = report.processes.filter(process => process.steps || process.idle_share !== null);

  byId("steps").hidden = !processes.length;
  plainTable(byId("step-table"), ["Process", "GPU idle", "Steps", "Mean", "p50", "p99", "A mean step"],
             processes.map(stepRow));
  drawTotals("Modules", ["Share", "Forward", "Backward", "Module, with its children"], report.modules.map(row =>
    [share(row.forward_ns + row.backward_ns), row.forward_ns ? asTime(row.forward_ns) : "",
     row.backward_ns ? asTime(row.backward_ns) : "",
     inGroup(row, row.path ? `${row.path}: ${row.class}` : `${row.class} itself`)]));
  drawTotals("Operators", ["Share", "GPU time", "Launches", "Operator"], report.operators.map(totalRow));
  drawTotals("Ranges", ["Share", "GPU time", "Launches", "Range"], report.ranges.map(totalRow));
}
