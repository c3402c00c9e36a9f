// Draws the tables of kernels and graphs.
/* global USUAL_ROWS, add, addFold, addLink, addNote, addSection, addTable, addText, address, asBytes, asCount */
/* global asPercent, asTime, counted, describeGpuWhole, drawSome, entryOf, groupColumn, groupOf, inScope, keyOf */
/* global nameOf, numberColumn, pathsInScope, placesFound, processTitle, remembered, report, sayNotNarrowed, scope */
/* global searchText, shareColumn, stacks, sumOf, timeOrBlank, wholeGpuNs */
/* exported drawKernels */
"use strict";

/**
 * A narrowed page has only the figures of KernelSums, since the others are not kept by process.
 * @typedef {{name: string, short_name?: string, group?: string, gpu_ns: number, launches: number,
 *     samples: number, mean_ns: number}} KernelSums
 * @typedef {KernelSums & Inside & {gpu_ns_high: number, timed: boolean, eager_launches: number,
 *     graph_launches: number, p50_ns: number, p99_ns: number, devices: number[], streams: number[],
 *     grid?: number[], block?: number[], registers?: number, shared_bytes?: number}} Kernel
 * @typedef {{name: string, nodes: number, gpu_ns: number, gpu_ns_high: number}} GraphPart
 * @typedef {GraphPart & Owner & {graph_id: number, launches: number, samples: number,
 *     kernels: GraphPart[]}} Graph
 */

const OTHER_GRAPHS = 0xffffffff;
const USUAL_GRAPHS = 20;

/** @param {{gpu_ns: number, gpu_ns_high: number}} row */
const asMargin = row => (row.gpu_ns ? "± " + asPercent(row.gpu_ns_high - row.gpu_ns, row.gpu_ns) : "");
/** @param {number[]} places */
const asPlaces = places => places.slice(0, 3).join(", ") + (places.length > 3 ? ", …" : "");
/** @param {Kernel} row */
const modeOf = row => (row.graph_launches ? (row.eager_launches ? "both" : "graph") : "eager");
/** @param {number} id */
const graphTitle = id => (id === OTHER_GRAPHS ? "other graphs" : `graph ${id}`);

/**
 * One row of that name; with --split there may be more.
 * @param {string} name
 */
const kernelNamed = name =>
  remembered("kernels by name", [], () => new Map(report.kernels.map(row => [row.name, row]))).get(name);

/** @param {string} name */
const kernelTitle = name => nameOf(kernelNamed(name) || { name });

/**
 * The changes that open a kernel's panel.
 * @param {string} name @param {string} [group]
 */
const kernelChoice = (name, group) => ({ kernel: keyOf(name), group: group || null });

/**
 * Every path of GPU time ends in a kernel.
 * @param {Path} path
 */
const kernelOfPath = path => stacks.places[stacks.place_of[path[1]]];

/** @param {Path[]} paths */
function sumPaths(paths) {
  const [gpu_ns, launches, samples] = [2, 3, 4].map(column => sumOf(paths, path => path[column]));
  return { gpu_ns, launches, samples, mean_ns: launches ? gpu_ns / launches : 0 };
}

/** @returns {KernelSums[]} */
const kernelsInScope = () =>
  remembered("kernels", [scope().key], () => {
    if (!scope().lacksKernels) return report.kernels;
    /** @type {Map<string, Path[]>} */
    const byKernel = new Map();

    for (const path of pathsInScope("gpu")) {
      entryOf(byKernel, `${stacks.place_of[path[1]]} ${groupOf(path[0])}`, () => []).push(path);
    }
    return [...byKernel.values()]
      .map(paths => ({ ...kernelOfPath(paths[0]), group: groupOf(paths[0][0]), ...sumPaths(paths) }))
      .sort((a, b) => b.gpu_ns - a.gpu_ns);
  });

/** @template {{name: string, group?: string}} Row @param {string} table its id @returns {Column<Row>} */
const kernelColumn = table => ({
  title: "Kernel",
  style: "name",
  text: row => kernelTitle(row.name),
  draw(cell, { name, group = "" }) {
    const choice = kernelChoice(name, group),
      link = addLink(cell, kernelTitle(name), choice);

    link.id = `${table}-${keyOf(name + group)}`;
    if (choice.kernel === address.get("kernel") && group === address.get("group"))
      link.setAttribute("aria-current", "true");
  },
});

/** @returns {Column<{gpu_ns: number, gpu_ns_high: number}>} */
const marginColumn = () => ({
  title: "Margin",
  text: asMargin,
  order: row => row.gpu_ns_high / row.gpu_ns || 0,
  hint: "The true GPU time is within this margin, 95 times in 100",
});

/**
 * The figures that only the whole recording has.
 * @returns {(Column<Kernel> | false)[]}
 */
const detailColumns = () => [
  report.kernels.some(row => row.counters) && {
    title: "Bound by",
    text: row => (row.counters ? row.counters.bound_by : ""),
  },
  numberColumn("p50", row => row.p50_ns, timeOrBlank),
  numberColumn("p99", row => row.p99_ns, timeOrBlank),
  numberColumn("Registers", row => row.registers, asCount),
  numberColumn("Shared", row => row.shared_bytes, asBytes, { hint: "Shared memory for each block" }),
  { title: "Grid", text: row => (row.grid || []).join("×") },
  { title: "Block", text: row => (row.block || []).join("×") },
  { title: "Mode", text: modeOf, hint: "Launched one by one (eager), in a graph, or both" },
  { title: "Stream", text: row => asPlaces(row.streams) },
  { title: "GPU", text: row => asPlaces(row.devices) },
];

/**
 * Returns the rows that the search finds.
 * @param {Element} parent @param {string} id
 */
function addKernelTable(parent, id, { isBrief = false, most = USUAL_ROWS } = {}) {
  const rows = /** @type {Kernel[]} */ (kernelsInScope()),
    hasDetails = !isBrief && !scope().lacksKernels;
  /** @type {(Column<Kernel> | false)[]} */
  const columns = [
    kernelColumn(id),
    groupColumn(rows),
    shareColumn(row => row.gpu_ns, wholeGpuNs()),
    numberColumn(
      "GPU time",
      row => row.gpu_ns,
      ns => (ns ? asTime(ns) : "never timed"),
    ),
    hasDetails && { ...marginColumn(), isOptional: true },
    numberColumn("Launches", row => row.launches, asCount),
    numberColumn("Mean", row => row.mean_ns, timeOrBlank),
    !isBrief &&
      numberColumn("Timed", row => row.samples, asCount, {
        hint: "The launches that were timed",
        isOptional: true,
      }),
    ...(hasDetails ? detailColumns().map(column => column && { ...column, isOptional: true }) : []),
  ];

  return addTable(parent, {
    id,
    noun: "kernel",
    rows,
    columns,
    most,
    leftOutAreIn: "a kernel's panel",
    names: row => [row.name, row.short_name],
  });
}

/** @param {string} id @param {Graph} graph @returns {Column<GraphPart>[]} */
const graphColumns = (id, graph) => [
  kernelColumn(id),
  shareColumn(row => row.gpu_ns, wholeGpuNs()),
  numberColumn("GPU time", row => row.gpu_ns, asTime),
  marginColumn(),
  numberColumn("Nodes", row => row.nodes, asCount),
  numberColumn("In one launch", row => row.gpu_ns / graph.launches, asTime),
];

/** @param {Element} parent @param {Graph} graph */
function drawGraph(parent, graph) {
  const id = `graph-${keyOf(processTitle(graph))}-${graph.graph_id}`;
  const each = `each has ${counted(graph.nodes, "kernel")} and takes ${asTime(graph.gpu_ns / graph.launches)}`;
  const timing = graph.samples ? `${asTime(graph.gpu_ns)} ${asMargin(graph)}; ${each}` : "never timed";
  const launches = counted(graph.launches, "launch", "launches");

  addFold(
    parent,
    id,
    `${graphTitle(graph.graph_id)} of ${processTitle(graph)}: ${launches}, ${timing}`,
    body =>
      addTable(body, {
        id: `${id}-table`,
        noun: "kernel of this graph",
        rows: graph.kernels,
        names: row => [row.name, (kernelNamed(row.name) || { short_name: "" }).short_name],
        columns: graphColumns(id, graph),
      }),
  );
}

/** @param {Element} parent @param {KernelSums[]} found */
function sayWhatWasFound(parent, found) {
  const ns = sumOf(found, row => row.gpu_ns);

  if (found.length) {
    addText(
      parent,
      `The search finds ${counted(found.length, "kernel")} with ${asTime(ns)}: ` +
        `${asPercent(ns, wholeGpuNs())} of ${describeGpuWhole()}.`,
    );
  } else if (placesFound().some((isFound, id) => isFound && stacks.places[id].kind !== "kernel")) {
    addText(parent, "Here the search looks at kernels' names alone, but it matches other frames. ");
    addLink(parent, "See them in the flame graph", { view: "gpu" });
  }
}

/** @param {Element} parent */
function drawKernels(parent) {
  const section = addSection(parent, "kernels", "Kernels"),
    graphs = inScope(report.graphs);

  addNote(section, `Shares are of ${describeGpuWhole()}. Choose a kernel to look inside it.`);
  if (scope().lacksKernels)
    sayNotNarrowed(section, "Margins, percentiles, launch shapes and launches that were never timed");
  const status = Object.assign(add(section, "p"), { id: "matches" }),
    found = addKernelTable(section, "kernel-table");
  if (searchText()) sayWhatWasFound(status, found);
  if (!graphs.length) return;
  const graphSection = addSection(parent, "graphs", "Graphs");
  addNote(graphSection, "Not seen: kernels inside conditional nodes, and graphs launched from the device.");
  drawSome(graphSection, "graphs", graphs, USUAL_GRAPHS, graph => drawGraph(graphSection, graph));
}
