// Draws each job's ranks side by side, and the collectives.
/* global report, byId, add, asTime, asCount, asPercent, plainTable, processTitle, asBytes */
/* exported drawRanks */
"use strict";

/**
 * @typedef {{pid: number, rank: number | null}} Owner
 * @typedef {Owner & {host: string | null, late: boolean, step_ns: number | null, compute_ns: number,
 *     communication_ns: number, waiting_ns: number, idle_ns: number}} Rank
 * @typedef {{summary: string, step_ns: number | null, ranks: Rank[]}} Job
 * @typedef {{kind: string, communicator: string | null, members: number | null, bytes: number | null,
 *     calls: number, mean_ns: number, transfer_ns: number | null, waiting_ns: number | null,
 *     bytes_per_second: number | null, bus_bytes_per_second: number | null}} Collective
 */

const PARTS_OF_A_RANK = ["compute", "communication", "waiting", "idle"];
const RANKS_IN_ORDER = 16; // of more, those that wait least come first
const MOST_COLLECTIVES = 200;

/** @param {number | null} ns */
const timeOrBlank = ns => (ns ? asTime(ns) : "");
/** @param {Rank} rank */
const partsOf = rank => [rank.compute_ns, rank.communication_ns, rank.waiting_ns, rank.idle_ns];
/** @param {Rank} rank */
const wholeOf = rank => partsOf(rank).reduce((sum, ns) => sum + ns);

/** @param {Job} job */
function drawJob(job) {
  const ranks = [...job.ranks];
  if (ranks.length > RANKS_IN_ORDER) ranks.sort((a, b) => Number(b.late) - Number(a.late) || a.waiting_ns - b.waiting_ns);

  add(byId("ranks"), "p", job.summary);
  const box = add(byId("ranks"), "div");
  box.className = "scroll ranks";
  plainTable(box, ["Rank", "Host", job.step_ns ? "Step" : "Time", "Compute", "Communication", "Waiting", "Idle", ""],
             ranks.map(rank => [processTitle(rank) + (rank.late ? " (late)" : ""), rank.host || "",
                                asTime(wholeOf(rank)), ...partsOf(rank).map(timeOrBlank), ""]))
    .forEach((row, i) => {
      const bar = add(/** @type {Element} */ (row.lastChild), "div");
      row.classList.toggle("late", ranks[i].late);
      bar.className = "bar";
      partsOf(ranks[i]).forEach((ns, part) => Object.assign(add(bar, "span").style, {
        width: asPercent(ns, wholeOf(ranks[i])), background: `var(--${PARTS_OF_A_RANK[part]})`,
      }));
    });
}

/** @param {Collective} row */
function collectiveRow(row) {
  /** @param {number | null} rate */
  const asRate = rate => (rate ? `${row.transfer_ns === null ? "over " : ""}${asBytes(rate)}/s` : "");

  return [asCount(row.calls), row.bytes ? asBytes(row.bytes) : "", asTime(row.mean_ns),
          row.transfer_ns === null ? "not known" : asTime(row.transfer_ns), timeOrBlank(row.waiting_ns),
          asRate(row.bytes_per_second), asRate(row.bus_bytes_per_second),
          row.kind + (row.members ? ` of ${row.members}` : "") + (row.communicator ? `, in ${row.communicator}` : "")];
}

function drawRanks() {
  byId("ranks").hidden = !report.jobs.length;
  for (const part of PARTS_OF_A_RANK) add(byId("rank-legend"), "span", part).style.background = `var(--${part})`;
  report.jobs.forEach(drawJob);
  byId("collectives").hidden = !report.collectives.length;
  plainTable(byId("collective-table"),
             ["Calls", "Size", "Mean", "Transfer", "Waiting", "Bandwidth", "On the bus", "Collective, and its communicator"],
             report.collectives.slice(0, MOST_COLLECTIVES).map(collectiveRow));
  if (report.collectives.length > MOST_COLLECTIVES) {
    add(byId("collectives"), "p", `And ${asCount(report.collectives.length - MOST_COLLECTIVES)} more, which the JSON report has.`);
  }
}
