// Draws the GPU time by module, operator and range.
/* global addLink, addNote, addSection, addTable, asCount, asTime, describeGpuWhole, entryOf, groupColumn, groupOf */
/* global inScope, numberColumn, remembered, scope, shareColumn, timeOrBlank, totals, wholeGpuNs */
/* exported drawModules */
"use strict";

/** @typedef {{name: string, group: string, ns: number, figures: number[]}} Total */

const TOTAL_KINDS = /** @type {[TotalKind, string, string][]} */ ([
  [
    "modules",
    "Modules",
    "A module's time includes its children's. The outermost, which has no path, has only its own.",
  ],
  ["operators", "Operators", "A kernel counts for the innermost operator that launched it."],
  ["ranges", "Ranges", "A kernel counts for each range that it was launched in."],
]);

/**
 * The largest comes first.
 * @param {TotalKind} kind
 */
const totalsInScope = kind =>
  remembered(kind, [scope().key], () => {
    /** @type {Map<string, Total>} */
    const sums = new Map();

    for (const own of inScope(totals.processes)) {
      const group = groupOf(own.process);

      for (const [name, first, second] of own[kind]) {
        const sum = entryOf(sums, `${name} ${group}`, () => ({
          name: totals.names[name],
          group,
          ns: 0,
          figures: [0, 0],
        }));
        sum.ns += kind === "modules" ? first + second : first;
        sum.figures[0] += first;
        sum.figures[1] += second;
      }
    }
    return [...sums.values()].sort((a, b) => b.ns - a.ns);
  });

/** @param {Element} parent @param {TotalKind} kind @param {string} id @param {number} [most] */
function addTotalsTable(parent, kind, id, most) {
  const rows = totalsInScope(kind),
    noun = kind.slice(0, -1),
    isModule = kind === "modules";
  // Operators are native frames, whose names are not quite these.
  const draw =
    kind === "operators"
      ? undefined
      : (/** @type {Element} */ cell, /** @type {Total} */ row) =>
          addLink(cell, row.name, { view: "gpu", search: row.name, "gpu-zoom": null });

  addTable(parent, {
    id,
    noun,
    rows,
    most,
    names: row => [row.name],
    columns: [
      { title: noun[0].toUpperCase() + noun.slice(1), text: row => row.name, draw, style: "name" },
      groupColumn(rows),
      shareColumn(row => row.ns, wholeGpuNs()),
      numberColumn("GPU time", row => row.ns, asTime),
      isModule && numberColumn("Forward", row => row.figures[0], timeOrBlank),
      numberColumn(
        isModule ? "Backward" : "Launches",
        row => row.figures[1],
        isModule ? timeOrBlank : asCount,
      ),
    ],
  });
}

/** @param {TotalKind} kind */
const hasTotals = kind => totals.processes.some(own => own[kind].length);

/** @param {Element} parent */
function drawModules(parent) {
  for (const [kind, title, meaning] of TOTAL_KINDS.filter(([each]) => hasTotals(each))) {
    const section = addSection(parent, kind, title);

    addNote(section, `Shares are of ${describeGpuWhole()}. ${meaning}`);
    addTotalsTable(section, kind, `${kind}-table`, 40);
  }
}
