// Draws a kernel's panel: its figures, the lines that launch it, its occupancy and where it stalls.
/* global NO_ZOOM, add, addButton, addCopyButton, addFacts, addLink, addNote, addStyled, addTable, addText */
/* global address, asCount, asMargin, asPercent, asShare, asTime, counted, describeGpuWhole, entryOf, framesOf */
/* global groupOf, kernelOfPath, keyOf, labelOf, modeOf, nameOf, numberColumn, placeKey, remembered, report */
/* global sayNotNarrowed, scope, shareColumn, shownStacks, stacks, sumOf, sumPaths, timeOrBlank, visible */
/* global wholeGpuNs */
/* exported drawPanel */
"use strict";

/**
 * @typedef {{samples: number, reason: string, meaning: string}} Sampled
 * @typedef {{bound_by: string, why_unknown: string | null} & Figures} Counters
 * @typedef {{occupancy?: {share: number, limit: string, blocks: number, waves: number,
 *     partition_multiprocessors?: number},
 *     counters?: Counters, pc_samples?: number, stalls?: (Sampled & {cure: string})[],
 *     hot_spots?: (Sampled & {file?: string, line?: number, offset?: number})[]}} Inside
 */

const PANEL_ROWS = 8;

/** @param {Counters} counters */
function describeCounters(counters) {
  if (counters.why_unknown) return `What bounds it is unknown: ${counters.why_unknown}.`;
  return (
    `Bound by ${counters.bound_by.replace("neither", "neither compute nor memory")}. Of the GPU's peak: ` +
    `tensor ${asShare(counters.tensor_ratio)}, instructions ${asShare(counters.instruction_ratio)}, ` +
    `bandwidth ${asShare(counters.bandwidth_ratio)}, SM ${asShare(counters.sm_ratio)}. That covers ` +
    `${asShare(counters.measured_share)} of its time, and any process on the GPU that was not profiled.`
  );
}

/** @param {NonNullable<Inside["occupancy"]>} occupancy */
function describeOccupancy({ share, limit, blocks, waves, partition_multiprocessors: partition }) {
  return (
    `Theoretical occupancy ${asPercent(share, 1)}${limit && ", limited by " + limit}; blocks on a multiprocessor: ` +
    `${blocks}. The grid fills ${partition ? `its partition of ${partition} multiprocessors` : "the GPU"} ` +
    `${waves < 10 ? waves.toPrecision(2) : asCount(waves)} times.`
  );
}

/** @param {KernelSums} sums */
const sumFacts = ({ gpu_ns: ns, launches, samples, mean_ns: mean }, margin = "") => [
  [
    "GPU time",
    ns
      ? `${`${asTime(ns)} ${margin}`.trim()}: ${asPercent(ns, wholeGpuNs())} of ${describeGpuWhole()}`
      : "never timed",
  ],
  ["Launches", `${asCount(launches)}, of which ${asCount(samples)} timed`],
  ["Mean", timeOrBlank(mean)],
];

/** @param {Kernel} kernel */
const detailFacts = kernel => [
  ["p50, p99", kernel.p50_ns ? `${asTime(kernel.p50_ns)}, ${asTime(kernel.p99_ns)}` : ""],
  ["Mode", modeOf(kernel)],
  ["Grid", (kernel.grid || []).join("×")],
  ["Block", (kernel.block || []).join("×")],
  ["Registers", kernel.registers === undefined ? "" : asCount(kernel.registers)],
  ["Shared", kernel.shared_bytes === undefined ? "" : `${asCount(kernel.shared_bytes)} bytes a block`],
  ["GPUs", kernel.devices.join(", ")],
  ["Streams", kernel.streams.join(", ")],
];

/**
 * The line or range that launched a path's kernel. Without either, an autograd node or the like is
 * the best that there is.
 * @param {Path} path
 */
function launcherOf([, stack, , , , line]) {
  const place = stacks.lines[line];
  if (place.name || place.line) return place;

  return (
    framesOf(stack, shownStacks(false))
      .reverse()
      .find(({ kind }) => kind !== "kernel" && kind !== "graph") || place
  );
}

/** @param {Element} cell @param {{place: Place}} row */
function drawLauncher(cell, { place }) {
  const text =
    place.kind === "range"
      ? `range ${place.name}`
      : labelOf(place) + (place.line ? "" : ", with no known line");

  if (!place.name) addText(cell, "no line is known");
  else addLink(cell, text, { view: "gpu", search: labelOf(place), ...NO_ZOOM }).title = visible(place.file);
}

/** @param {Element} panel @param {Kernel} kernel @param {Path[]} paths */
function drawLaunchingLines(panel, kernel, paths) {
  /** @type {Map<Place, Path[]>} */
  const byLine = new Map();

  for (const path of paths) entryOf(byLine, launcherOf(path), () => []).push(path);
  const rows = [...byLine]
    .map(([place, own]) => ({ place, ...sumPaths(own) }))
    .sort((a, b) => b.gpu_ns - a.gpu_ns);

  add(panel, "h3", "Lines that launch it");
  if (!rows.length) {
    addNote(panel, "None is known, since stacks are only taken of launches that are timed.");
    return;
  }
  addTable(panel, {
    id: "line-table",
    noun: "line",
    rows,
    most: PANEL_ROWS,
    columns: [
      { title: "Line", text: row => labelOf(row.place), draw: drawLauncher, style: "name" },
      {
        ...shareColumn(
          row => row.gpu_ns,
          sumOf(rows, row => row.gpu_ns),
        ),
        hint: "Of this kernel's time",
      },
      numberColumn("Launches", row => row.launches, asCount),
    ],
  });
  addLink(addStyled(panel, "p", "links"), "Its whole stacks, from the kernel upward", {
    ...NO_ZOOM,
    view: "gpu",
    inverted: "on",
    matching: null,
    "gpu-zoom": placeKey({ kind: "kernel", name: kernel.name, file: "", line: 0 }),
  });
}

/** @param {Element} panel @param {Kernel} kernel */
function drawStalls(panel, { pc_samples: samples = 0, stalls = [], hot_spots: spots = [] }) {
  if (!samples) {
    addNote(panel, "It has no PC samples, which say where its warps wait; gputap record --pc takes them.");
    return;
  }
  add(panel, "h3", `What its warps did, in ${counted(samples, "PC sample")}`);
  addTable(panel, {
    id: "stall-table",
    noun: "stall",
    rows: stalls.filter(stall => stall.samples >= samples / 100),
    columns: [
      shareColumn(row => row.samples, samples),
      { title: "Its warps were", text: row => `${row.meaning} (${row.reason}). ${row.cure}`, style: "wide" },
    ],
  });
  addTable(panel, {
    id: "spot-table",
    noun: "hot spot",
    rows: spots,
    most: PANEL_ROWS,
    columns: [
      shareColumn(row => row.samples, samples),
      {
        title: "Hottest places",
        style: "wide",
        text: row =>
          `${row.line ? `${row.file}:${row.line}` : `+0x${(row.offset || 0).toString(16)}`}, mostly ${row.meaning}`,
      },
    ],
  });
}

/** @param {Element} panel @param {Kernel[]} rows those of the kernel: one, or one for each group of a split */
function drawKernelFacts(panel, rows) {
  const [kernel] = rows,
    groups = new Set(rows.map(row => row.group || "")),
    { ids } = scope();
  const all = stacks.gpu.filter(
    path => kernelOfPath(path).name === kernel.name && groups.has(groupOf(path[0])),
  );
  const paths = all.filter(([process]) => ids.has(process));
  const isWholeRow =
    rows.length === 1 && (!scope().lacksKernels || (paths.length > 0 && paths.length === all.length));

  if (scope().lacksKernels && !paths.length) {
    addLink(addNote(panel, `No launch of it was timed in ${scope().title}. `), "Show all processes", {
      only: null,
    });
    return;
  }
  addFacts(
    panel,
    isWholeRow ? sumFacts(kernel, asMargin(kernel)) : sumFacts({ ...kernel, ...sumPaths(paths) }),
  );
  drawLaunchingLines(panel, kernel, paths);
  if (!isWholeRow) {
    if (scope().lacksKernels)
      sayNotNarrowed(panel, "Its percentiles, launch shape, occupancy, counters and PC samples");
    else
      addNote(
        panel,
        "Each group has its own percentiles and launch shape: choose one in the table of kernels.",
      );
    return;
  }
  add(panel, "h3", "How it uses the GPU");
  addFacts(panel, detailFacts(kernel));
  if (kernel.occupancy) add(panel, "p", describeOccupancy(kernel.occupancy));
  if (kernel.counters) add(panel, "p", describeCounters(kernel.counters));
  drawStalls(panel, kernel);
}

const closePanel = () => address.set({ kernel: null, group: null });

/** @param {HTMLElement} panel */
function drawPanel(panel) {
  const key = address.get("kernel"),
    group = address.get("group");
  if (!key) return;
  const rows = remembered("chosen kernel", [key, group], () =>
    report.kernels.filter(row => (!group || row.group === group) && keyOf(row.name) === key),
  );
  const tools = addStyled(panel, "div", "tools");

  addButton(tools, "close", "Close", closePanel);
  if (!rows.length) {
    addNote(panel, "The kernel that the address names is not in this recording.");
    return;
  }
  addCopyButton(tools, "copy-name", visible(rows[0].name), "Copy whole name");
  add(panel, "h2", nameOf(rows[0]) + (group ? `, in ${group}` : ""));
  drawKernelFacts(panel, rows);
}
