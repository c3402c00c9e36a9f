// Draws the HTML report. Text from the profiled program only ever goes into textContent.
/* global flameGraphLibrary, drawAdvice, drawSteps, drawRanks, drawGpus, startTimeline, showWork, showInside */
/* global drawMemory, drawPauses, asBytes, byId, visible, add, asTime, asCount, asPercent */
/* exported showReport, processTitle, inGroup */
"use strict";

/**
 * @typedef {{name: string, group?: string, gpu_ns: number, gpu_ns_high: number}} Timed
 * @typedef {Timed & Inside & {short_name: string, launches: number, eager_launches: number,
 *     graph_launches: number, samples: number, share: number, mean_ns: number, p50_ns: number,
 *     p99_ns: number, devices: number[], streams: number[], grid?: number[], block?: number[],
 *     registers?: number, shared_bytes?: number}} Kernel
 * @typedef {Timed & {nodes: number}} GraphPart
 * @typedef {GraphPart & Owner & {graph_id: number, launches: number, samples: number,
 *     kernels: GraphPart[]}} Graph
 * @typedef {{kind: string, name: string, shown: string, file: string, line: number}} Place
 * @typedef {{name: string, value: number, place: Place, children: FlameNode[],
 *     byPlace: Map<number, FlameNode>}} FlameNode
 * @typedef {{data: FlameNode, highlight: boolean}} DrawnNode
 */

/**
 * @template Row
 * @typedef {{title: string, show: (row: Row) => string, order?: (row: Row) => number,
 *     style?: string}} Column
 */

const OTHER_GRAPHS = 0xffffffff;

/**
 * @type {Timed & {recording: string, simulated: boolean, at_least: boolean,
 *     whole_gpu_ns: number, duration_ns: number, launches: number,
 *     samples: number, kernels: Kernel[], graphs: Graph[], notes: string[], timed_by: string | null,
 *     processes: Process[], modules: Module[], operators: Total[], ranges: Total[],
 *     unexplained: (Owner & {evidence: string})[], lost: Record<string, number>,
 *     gpus: Gpu[], memory: Memory[], pauses: Pause[],
 *     jobs: Job[], collectives: Collective[], findings: Finding[], concurrency: Concurrency[]}}
 */
let report;
/** @type {{full_names: boolean, paths: number[][], idle_paths: number[][], memory_paths: number[][],
 *     locations: Place[]}} */
let stacks;
/** @type {Map<string, string>} */
let shortNames;
const blankPage = byId("page").cloneNode(true);

/** @param {Timed} row */
const asMargin = row => (row.gpu_ns ? "± " + asPercent(row.gpu_ns_high - row.gpu_ns, row.gpu_ns) : "");
/** @param {Owner} owner */
const processTitle = ({ pid, rank }) => (rank === null ? `PID ${pid}` : `rank ${rank}`);
/** @param {{group?: string}} row @param {string} name */
const inGroup = ({ group }, name) => (group ? `${group}: ${name}` : name);
/** @param {Timed} row */
const nameOf = row => inGroup(row, byId("whole").checked ? row.name : shortNames.get(row.name) || row.name);
/** @param {string} text */
const matches = text => text.toLowerCase().includes(byId("search").value.toLowerCase());

function drawHeader() {
  const lost = Object.entries(report.lost).filter(([, count]) => count);
  const names = [...new Set(report.processes.map(process => process.name))];

  document.title = visible(`gputap: ${report.recording}${report.simulated ? " (simulated)" : ""}`);
  byId("title").textContent = document.title;
  for (const [term, value] of [
    ["GPU time", report.at_least ? `at least ${asTime(report.gpu_ns)}` : `${asTime(report.gpu_ns)} ${asMargin(report)}`],
    ["Recorded", asTime(report.duration_ns)],
    ["Kernel launches", asCount(report.launches)],
    ["Timed", asCount(report.samples)],
    ["Processes", `${report.processes.length}: ${names.slice(0, 4).join(", ")}`],
    ["Lost", lost.map(([cause, count]) => `${cause} ${asCount(count)}`).join(", ") || "nothing"],
  ]) {
    const group = add(byId("summary"), "div");
    add(group, "dt", term);
    add(group, "dd", value);
  }
  byId("timing").textContent = report.timed_by;
  byId("timing").hidden = !report.timed_by;
  for (const note of report.notes) add(byId("notes"), "li", note);
  for (const [kind, text] of Object.entries({
    range: "range", python: "Python", module: "module", native: "native", graph: "graph", kernel: "kernel",
  })) {
    add(byId("legend"), "span", text).style.background = `var(--${kind})`;
  }
}

/**
 * Makes a table that sorts by any column, and returns the function that redraws its rows.
 * @template {Timed} Row
 * @param {Element} table @param {Column<Row>[]} columns @param {Row[]} rows
 */
function sortableTable(table, columns, rows) {
  const heading = add(add(table, "thead"), "tr");
  const body = add(table, "tbody");

  function draw() {
    body.replaceChildren();
    for (const row of rows.filter(row => matches(inGroup(row, row.name)))) {
      const line = add(body, "tr");
      line.onclick = () => showInside(row.name, row.group);
      line.style.setProperty("--share", asPercent(row.gpu_ns, report.whole_gpu_ns));
      for (const column of columns) add(line, "td", column.show(row)).className = column.style || "";
    }
  }

  for (const { title, show, order, style } of columns) {
    const cell = add(heading, "th");
    cell.className = style || "";
    add(cell, "button", title).onclick = () => {
      const before = cell.getAttribute("aria-sort");
      const descending = before ? before === "ascending" : Boolean(order);
      for (const other of heading.children) other.removeAttribute("aria-sort");
      cell.setAttribute("aria-sort", descending ? "descending" : "ascending");
      rows.sort((a, b) => (descending ? -1 : 1) *
        (order ? order(a) - order(b) : show(a).localeCompare(show(b), "en", { numeric: true })));
      draw();
    };
  }
  return draw;
}

/** @type {Column<Timed>[]} */
const timeColumns = [
  { title: "Kernel", show: nameOf, style: "name" },
  { title: "Share", show: row => asPercent(row.gpu_ns, report.whole_gpu_ns), order: row => row.gpu_ns, style: "share" },
  { title: "GPU time", show: row => (row.gpu_ns ? asTime(row.gpu_ns) : "never timed"), order: row => row.gpu_ns },
  { title: "95%", show: asMargin, order: row => row.gpu_ns_high / row.gpu_ns || 0 },
];

/**
 * @param {string} title @param {(row: Kernel) => number | undefined} pick
 * @param {(value: number) => string} format @returns {Column<Kernel>}
 */
const numberColumn = (title, pick, format) => ({
  title,
  show: row => (row.samples || pick(row) ? format(pick(row) || 0) : ""),
  order: row => pick(row) || 0,
});

/** @param {number[]} places */
const asPlaces = places => places.slice(0, 3).join(", ") + (places.length > 3 ? ", …" : "");

/** @returns {Column<Kernel>[]} */
const kernelColumns = () => [
  ...timeColumns,
  numberColumn("Launches", row => row.launches, asCount),
  numberColumn("Timed", row => row.samples, asCount),
  numberColumn("Mean", row => row.mean_ns, asTime),
  numberColumn("p50", row => row.p50_ns, asTime),
  numberColumn("p99", row => row.p99_ns, asTime),
  ...(report.kernels.some(row => row.counters)
    ? [{ title: "Bound by", show: (/** @type {Kernel} */ row) => (row.counters ? row.counters.bound_by : "") }] : []),
  { title: "Mode", show: row => (row.graph_launches ? (row.eager_launches ? "both" : "graph") : "eager") },
  { title: "Grid", show: row => (row.grid || []).join("×") },
  { title: "Block", show: row => (row.block || []).join("×") },
  numberColumn("Registers", row => row.registers, asCount),
  numberColumn("Shared B", row => row.shared_bytes, asCount),
  { title: "GPU", show: row => asPlaces(row.devices) },
  { title: "Stream", show: row => asPlaces(row.streams) },
];

/** @param {Graph} graph */
function graphTable(graph) {
  const details = add(byId("graphs"), "details");
  const name = graph.graph_id === OTHER_GRAPHS ? "Other graphs" : `Graph ${graph.graph_id}`;
  const timing = graph.samples
    ? `${asTime(graph.gpu_ns)} ${asMargin(graph)}; each has ${asCount(graph.nodes)} kernels ` +
      `and takes ${asTime(graph.gpu_ns / graph.launches)}`
    : "never timed";
  /** @type {Column<GraphPart>[]} */
  const columns = [
    ...timeColumns,
    { title: "Nodes", show: row => asCount(row.nodes), order: row => row.nodes },
    { title: "In one launch", show: row => asTime(row.gpu_ns / graph.launches), order: row => row.gpu_ns },
  ];

  byId("graphs").hidden = false;
  add(details, "summary", `${name} of ${processTitle(graph)}: ${asCount(graph.launches)} launches, ${timing}`);
  return sortableTable(add(details, "table"), columns, graph.kernels);
}

/** @param {Place} place @returns {FlameNode} */
function flameNode(place) {
  const source = place.line ? ` (${place.file.split("/").pop()}:${place.line})` : "";
  const name = visible((byId("whole").checked ? place.name : place.shown) + source);
  return { name: name || " ", value: 0, place, children: [], byPlace: new Map() };
}

/** @param {number[][]} paths */
function flameTree(paths) {
  const root = flameNode({ kind: "process", name: "all", shown: "all", file: "", line: 0 });
  const showNative = byId("native").checked;

  for (const [ns, ...ids] of paths) {
    const places = ids.map(id => stacks.locations[id]);
    // A backward kernel keeps its autograd node.
    const standIn = places.find(place => /Backward\w*::apply/.test(place.name));
    let node = root;
    root.value += ns;
    ids.forEach((id, depth) => {
      if (places[depth].kind === "native" && !showNative && places[depth] !== standIn) return;
      const child = node.byPlace.get(id) || flameNode(places[depth]);
      if (!node.byPlace.has(id)) node.children.push(child);
      node.byPlace.set(id, child);
      child.value += ns;
      node = child;
    });
  }
  return root;
}

/**
 * @param {string} id @param {number[][]} paths @param {number} whole what its shares are of
 * @param {(ns: number) => void} onMatch
 */
function drawFlameGraph(id, paths, whole, onMatch, format = asTime) {
  /** @param {DrawnNode} node */
  function describe({ data: { value, place } }) {
    const where = place.file ? ` — ${place.file}${place.line ? ":" + place.line : ""}` : "";
    return visible(`${format(value)}, ${asPercent(value, whole)}: ${place.name}${where}`);
  }
  const chart = flameGraphLibrary.flamegraph()
    .width(byId(id).clientWidth).cellHeight(20).minFrameSize(0.5).transitionDuration(0)
    .inverted(true).sort(true).resetHeightOnZoom(true).label(describe)
    .setDetailsElement(byId(id).nextElementSibling)
    .onClick((/** @type {DrawnNode} */ { data }) => data.place.kind === "kernel" && showInside(data.place.name))
    .setColorMapper((/** @type {DrawnNode} */ node) =>
      `var(--${node.highlight ? "match" : node.data.place.kind})`)
    .setSearchMatch((/** @type {DrawnNode} */ { data }, /** @type {string} */ term) =>
      term && matches(`${data.place.name} ${data.place.file}:${data.place.line}`))
    .setSearchHandler((/** @type {unknown} */ _nodes, /** @type {number} */ ns) => onMatch(ns));

  byId(id).replaceChildren();
  flameGraphLibrary.select(byId(id)).datum(flameTree(paths)).call(chart);
  return chart;
}

function drawFlameGraphs() {
  const [idleNs, bytes] = [stacks.idle_paths, stacks.memory_paths].map(paths =>
    paths.reduce((sum, [value]) => sum + value, 0));
  const charts = [drawFlameGraph("flame", stacks.paths, report.whole_gpu_ns, ns => {
    byId("matches").textContent =
      byId("search").value && `${asTime(ns)} match, ${asPercent(ns, report.whole_gpu_ns)} of GPU time`;
  })];

  byId("idle").hidden = !idleNs;
  if (idleNs) charts.push(drawFlameGraph("idle-flame", stacks.idle_paths, idleNs, () => {}));
  if (bytes) charts.push(drawFlameGraph("memory-flame", stacks.memory_paths, bytes, () => {}, asBytes));
  return charts;
}

/**
 * Draws the data that a document holds, in place of what is shown.
 * @param {Document} source
 */
function showReport(source) {
  /** @param {string} id */
  const read = id => JSON.parse(/** @type {Element} */ (source.getElementById(id)).textContent || "");
  const [top, focused, searched] = [scrollY, (document.activeElement || document.body).id, byId("search").value];

  [report, stacks] = [read("report"), read("stacks")];
  shortNames = new Map(report.kernels.map(kernel => [kernel.name, kernel.short_name]));
  byId("page").replaceWith(blankPage.cloneNode(true));
  byId("search").value = searched;
  drawPage(read("slices"));
  if (focused) byId(focused).focus();
  scrollTo(0, top);
}

/** @param {typeof timeline} slices */
function drawPage(slices) {
  const tables = [sortableTable(byId("kernels"), kernelColumns(), report.kernels),
                  ...report.graphs.map(graphTable)];
  const drawTimeline = startTimeline(slices);
  /** @type {{search: (term: string) => void, resetZoom: () => void}[]} */
  let charts;

  function search() {
    charts.forEach(chart => chart.search(byId("search").value));
    drawTimeline();
    tables.forEach(draw => draw());
  }
  function redraw() {
    charts = drawFlameGraphs();
    search();
  }

  byId("native").checked = !stacks.locations.some(place => place.kind === "python");
  byId("whole").checked = stacks.full_names;
  byId("search").oninput = search;
  byId("native").onchange = byId("whole").onchange = window.onresize = redraw;
  byId("reset").onclick = () => {
    charts.forEach(chart => chart.resetZoom());
    showWork();
  };
  document.onkeydown = event => {
    if (event.key === "Escape") byId("inside").hidden = true;
  };
  drawHeader();
  drawSteps();
  drawAdvice();
  drawPauses();
  drawRanks();
  drawMemory();
  drawGpus();
  tables.forEach(draw => draw()); // first, since a scroll bar changes the chart's width
  redraw();
}
