// Draws each job's ranks side by side, and the collectives.
/* global addBar, addLegend, addNote, addProcessLink, addSection, addStyled, addTable, addText, address, asBytes */
/* global asCount, asTime, drawSome, inScope, numberColumn, processColumn, processTitle, report, sayNone */
/* global sayNotNarrowed, scope, sumOf, timeOrBlank */
/* exported drawRanks */
"use strict";

/**
 * @typedef {Owner & {host: string | null, late: boolean, step_ns: number | null, compute_ns: number,
 *     communication_ns: number, waiting_ns: number, idle_ns: number}} Rank
 * @typedef {{summary: string, step_ns: number | null, ranks: Rank[]}} Job
 * @typedef {{kind: string, communicator: string | null, members: number | null, bytes: number | null,
 *     calls: number, mean_ns: number, transfer_ns: number | null, waiting_ns: number | null,
 *     bytes_per_second: number | null, bus_bytes_per_second: number | null}} Collective
 */

const PARTS_OF_A_RANK = ["compute", "communication", "waiting", "idle"];
const RANKS_IN_ORDER = 16; // of more, those that wait least come first
const USUAL_RANKS = 32;

/** @param {Rank} rank @returns {Part[]} */
const partsOfRank = rank =>
  [rank.compute_ns, rank.communication_ns, rank.waiting_ns, rank.idle_ns].map((value, i) => ({
    name: PARTS_OF_A_RANK[i],
    value,
    colour: PARTS_OF_A_RANK[i],
  }));

/** @param {Element} parent @param {Job} job @param {number} index */
function drawJob(parent, job, index) {
  const rows = [...inScope(job.ranks)];

  addStyled(
    parent,
    "p",
    "verdict",
    (rows.length < job.ranks.length ? "Of the whole job: " : "") + job.summary,
  );
  if (rows.length > RANKS_IN_ORDER) {
    rows.sort((a, b) => Number(b.late) - Number(a.late) || a.waiting_ns - b.waiting_ns);
    if (!address.get(`job-${index}-sort`))
      addNote(parent, "The ranks that wait least come first, since the others wait for them.");
  }
  addTable(parent, {
    id: `job-${index}`,
    noun: "rank",
    rows,
    most: USUAL_RANKS,
    names: row => [processTitle(row), row.host || ""],
    mark: row => (row.late ? "late" : ""),
    columns: [
      {
        ...processColumn("Rank"),
        draw(cell, row) {
          addProcessLink(cell, row);
          if (row.late) addText(cell, " (late)");
        },
      },
      rows.some(row => row.host) && { title: "Host", text: row => row.host || "", style: "text" },
      numberColumn(job.step_ns ? "Step" : "Time", row => sumOf(partsOfRank(row), part => part.value), asTime),
      numberColumn("Compute", row => row.compute_ns, timeOrBlank),
      numberColumn("Communication", row => row.communication_ns, timeOrBlank),
      numberColumn("Waiting", row => row.waiting_ns, timeOrBlank, { hint: "For other ranks" }),
      numberColumn("Idle", row => row.idle_ns, timeOrBlank),
      {
        title: "How it divides",
        text: () => "",
        order: row => row.compute_ns,
        style: "bars",
        draw: (cell, row) => addBar(cell, partsOfRank(row)),
      },
    ],
  });
}

/** @param {string} title @param {(row: Collective) => number | null} pick @returns {Column<Collective>} */
const rateColumn = (title, pick) => ({
  title,
  text: row => (pick(row) ? `${row.transfer_ns === null ? "over " : ""}${asBytes(pick(row) || 0)}/s` : ""),
  order: row => pick(row) || 0,
});

/** @param {Element} parent */
function drawCollectives(parent) {
  /** @param {Collective} row */
  const text = row =>
    row.kind +
    (row.members ? ` of ${row.members}` : "") +
    (row.communicator ? `, in ${row.communicator}` : "");

  if (scope().isNarrowed) {
    sayNotNarrowed(parent, "A collective's times come from all its ranks, and");
    return;
  }
  addTable(parent, {
    id: "collective-table",
    noun: "collective",
    rows: report.collectives,
    names: row => [text(row)],
    columns: [
      { title: "Collective, and its communicator", text, style: "wide" },
      numberColumn("Calls", row => row.calls, asCount),
      numberColumn("Size", row => row.bytes, asBytes),
      numberColumn("Mean", row => row.mean_ns, asTime),
      {
        title: "Transfer",
        text: row => (row.transfer_ns === null ? "not known" : asTime(row.transfer_ns)),
        order: row => row.transfer_ns || 0,
      },
      numberColumn("Waiting", row => row.waiting_ns, timeOrBlank),
      rateColumn("Bandwidth", row => row.bytes_per_second),
      rateColumn("On the bus", row => row.bus_bytes_per_second),
    ],
  });
}

/** @param {Element} parent */
function drawRanks(parent) {
  const jobs = report.jobs.filter(job => inScope(job.ranks).length);

  if (report.jobs.length) {
    const section = addSection(parent, "ranks", "Ranks");

    if (jobs.length)
      addLegend(
        section,
        PARTS_OF_A_RANK.map(name => ({ name, colour: name })),
      );
    else sayNone(section, "rank of a job");
    drawSome(section, "jobs", jobs, 8, job => drawJob(section, job, report.jobs.indexOf(job)));
  }
  if (report.collectives.length) drawCollectives(addSection(parent, "collectives", "Collectives"));
}
