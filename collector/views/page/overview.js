// Draws the first view: the step and how it divides, the idle share, the findings, and what was lost.
/* global VIEWS, add, addBar, addFacts, addKernelTable, addLegend, addNote, addSection, addStyled, addTable */
/* global addTotalsTable, asCount, asMargin, asPercent, asSource, asTime, counted, drawFindings, drawLosses */
/* global entryOf, inScope, lossesSeen, numberColumn, pathsInScope, processColumn, processTitle, remembered */
/* global report, scope, stacks, stateOf, sumOf, timeOrBlank, totalsInScope, wholeGpuNs */
/* exported drawOverview */
"use strict";

/**
 * @typedef {{count: number, per_second: number, mean_ns: number, p50_ns: number, p99_ns: number,
 *     warm_up_ns: number} & Record<string, number | null>} Steps
 */

const PARTS_OF_A_STEP = ["forward", "backward", "optimizer", "communication", "other", "idle"];
const LEAST_PART = 0.0005; // which would be shown as 0.0%
const TOP_FINDINGS = 3,
  TOP_ROWS = 5,
  TOP_PROCESSES = 8;

/** Each process's GPU time, launches and timed launches, by its number. */
const processSums = () =>
  remembered("process sums", [], () => {
    /** @type {Map<number, {ns: number, launches: number, samples: number}>} */
    const sums = new Map();

    for (const [process, , ns, launches, samples] of stacks.gpu) {
      const sum = entryOf(sums, process, () => ({ ns: 0, launches: 0, samples: 0 }));
      sum.ns += ns;
      sum.launches += launches;
      sum.samples += samples;
    }
    return sums;
  });

/** @param {Owner} owner */
const sumsOfProcess = owner => processSums().get(owner.process) || { ns: 0, launches: 0, samples: 0 };

/** The process whose step heads the page: a rank that the others wait for, that of the top finding, or the busiest. */
function leadProcess() {
  const [blamed] = inScope([
    ...report.jobs.flatMap(job => job.ranks).filter(rank => rank.late),
    ...report.findings,
  ]);
  const known = scope().processes.filter(process => process.steps || process.idle_share !== null);

  return (
    known.find(process => blamed && process.process === blamed.process) ||
    known.sort((a, b) => sumsOfProcess(b).ns - sumsOfProcess(a).ns)[0]
  );
}

/**
 * Of a mean step, or without a loop, of the whole time.
 * @param {Process} process @returns {Part[]}
 */
function partsOfStep({ steps, idle_share: idle }) {
  if (idle === null) return [];
  const parts = steps
    ? PARTS_OF_A_STEP.map(name => ({ name, value: steps[`${name}_ns`] || 0, colour: name }))
    : [
        { name: "other", value: 1 - idle, colour: "other" },
        { name: "idle", value: idle, colour: "idle" },
      ];
  const hasPhases = parts.some(({ name, value }) => value && name !== "other" && name !== "idle");

  return parts
    .filter(part => part.value >= LEAST_PART * sumOf(parts, each => each.value))
    .map(part => (part.name === "other" ? { ...part, name: hasPhases ? "other kernels" : "busy" } : part));
}

/** @param {Process} process */
function idlePlace({ idle_lines: [line] }) {
  const place =
    line && line.share >= 0.05 && (asSource(line.source) || (line.range && `range ${line.range}`));
  return place ? `most of all with the host in ${place}` : "of the time";
}

/**
 * Each is a term, a figure and a remark.
 * @param {Process | undefined} lead
 */
function leadTiles(lead) {
  const of = lead && scope().processes.length > 1 ? ` in ${processTitle(lead)}` : "",
    steps = lead && lead.steps;

  return [
    steps
      ? [`Step${of}`, asTime(steps.mean_ns), `p50 ${asTime(steps.p50_ns)}, p99 ${asTime(steps.p99_ns)}`]
      : [`Step${of}`, "no loop", "was found"],
    lead && lead.idle_share !== null
      ? [`GPU idle${of}`, asPercent(lead.idle_share, 1), idlePlace(lead)]
      : [
          "GPU idle",
          "not known",
          pathsInScope("gpu").length
            ? "some kernels are left out or were never timed"
            : "no kernel was timed",
        ],
  ];
}

function totalTiles() {
  const { isNarrowed, lacksKernels, processes } = scope(),
    losses = lossesSeen();
  const own = processes.map(sumsOfProcess),
    atLeast = report.at_least ? "at least " : "";
  const recorded = `in ${asTime(report.duration_ns)} recorded`;

  return [
    ...(lacksKernels
      ? [
          ["GPU time", atLeast + asTime(wholeGpuNs()), `${recorded}; the margin cannot be narrowed`],
          [
            "Kernel launches",
            asCount(sumOf(own, sum => sum.launches)),
            `${asCount(sumOf(own, sum => sum.samples))} timed; without kernels that never were`,
          ],
        ]
      : [
          ["GPU time", atLeast + asTime(report.gpu_ns), `${atLeast ? "" : asMargin(report)} ${recorded}`],
          ["Kernel launches", asCount(report.launches), `${asCount(report.samples)} timed`],
        ]),
    !losses.length
      ? ["Lost", "nothing", ""]
      : [
          "Lost",
          isNarrowed ? "not known" : "some data",
          isNarrowed ? "cannot be narrowed" : `for ${counted(losses.length, "cause")}, listed below`,
        ],
  ];
}

/** @param {Element} parent @param {Process} process */
function drawStep(parent, process) {
  const { steps } = process,
    parts = partsOfStep(process),
    whole = sumOf(parts, part => part.value);
  if (!parts.length) return;
  const section = addSection(
    parent,
    "step",
    (steps ? `How the mean of ${counted(steps.count, "step")} divides` : "How the time divides") +
      (scope().processes.length > 1 ? ` in ${processTitle(process)}` : ""),
  );

  addBar(section, parts);
  addLegend(
    section,
    parts.map(({ name, value, colour }) => ({
      name: `${name} ${steps ? `${asTime(value)}, ` : ""}${asPercent(value, whole)}`,
      colour,
    })),
  );
  if (steps && steps.warm_up_ns)
    addNote(section, `The first ${asTime(steps.warm_up_ns)} were warm-up, and are left out.`);
}

/** @param {Element} parent */
function drawProcesses(parent) {
  const rows = [...scope().processes].sort((a, b) => sumsOfProcess(b).ns - sumsOfProcess(a).ns);
  /** @param {(process: Process) => string} text @param {string} title */
  const ifAny = (title, text) => rows.some(text) && { title, text, style: "text" };
  const section = addSection(parent, "processes", "Processes");

  addLegend(section, [...new Map(rows.flatMap(partsOfStep).map(part => [part.colour, part])).values()]);
  addTable(section, {
    id: "process-table",
    noun: "process",
    rows,
    most: TOP_PROCESSES,
    columns: [
      processColumn(),
      { title: "Name", text: row => row.name, style: "text" },
      ifAny("Pod", row => row.labels.pod || ""),
      ifAny("State", stateOf),
      numberColumn("GPU time", row => sumsOfProcess(row).ns, timeOrBlank),
      numberColumn(
        "GPU idle",
        row => row.idle_share,
        share => asPercent(share, 1),
      ),
      numberColumn("Step", row => row.steps && row.steps.mean_ns, asTime),
      numberColumn("p99", row => row.steps && row.steps.p99_ns, asTime),
      {
        title: "How it divides",
        text: () => "",
        order: row => 1 - (row.idle_share || 0),
        style: "bars",
        draw: (cell, row) => addBar(cell, partsOfStep(row)),
      },
    ],
  });
}

/** @param {Element} parent */
function drawNotes(parent) {
  const notes = [...report.notes, ...(report.timed_by ? [report.timed_by] : [])];
  if (!notes.length) return;
  if (scope().isNarrowed) addNote(parent, "These notes are about the whole recording:");
  const list = Object.assign(add(parent, "ul"), { id: "notes" });

  for (const note of notes) add(list, "li", note).classList.toggle("plain", note === report.timed_by);
}

/** @param {Element} parent */
function drawTops(parent) {
  const kernels = addSection(parent, "top-kernels", "Top kernels");

  addKernelTable(kernels, "top-kernel-table", { isBrief: true, most: TOP_ROWS });
  if (totalsInScope("modules").length)
    addTotalsTable(addSection(parent, "top-modules", "Top modules"), "modules", "top-module-table", TOP_ROWS);
}

/** @param {Element} parent */
function drawOverview(parent) {
  const lead = leadProcess(),
    tiles = Object.assign(add(parent, "dl"), { id: "tiles" });
  const missing = VIEWS.filter(view => view.isWorthAsking && !view.isThere());

  for (const [term, figure, remark] of [...leadTiles(lead), ...totalTiles()]) {
    const tile = add(tiles, "div");
    add(tile, "dt", term);
    addStyled(tile, "dd", "figure", figure);
    addStyled(tile, "dd", "faint", remark.trim());
  }
  drawNotes(parent);
  if (lead) drawStep(parent, lead);
  drawFindings(parent, TOP_FINDINGS);
  drawLosses(parent);
  if (scope().processes.length > 1) drawProcesses(parent);
  drawTops(parent);
  if (missing.length) {
    addFacts(
      addSection(parent, "missing", "Not in this recording"),
      missing.map(view => [view.title, view.whyNot]),
    );
  }
}
