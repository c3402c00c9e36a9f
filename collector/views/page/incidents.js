// Draws GPU memory over time with its holders, and the launches and threads of a stuck GPU.
/* global report, byId, add, asTime, asCount, asPercent, asSource, plainTable, processTitle, shortNames */
/* global addShape, pathOf, asBytes */
/* exported drawMemory, drawPauses */
"use strict";

/**
 * @typedef {{bytes: number, label: string, blocks: number | null, guessed_bytes: number}} Holder
 * @typedef {Owner & {device: number, peak_bytes: number, reserved_bytes: number | null,
 *     allocated_bytes: number | null, gpu_total_bytes: number | null, holders: Holder[],
 *     series: {end_ns: number[], bytes: number[], used_bytes: number[]}}} Memory
 * @typedef {{source: Source, stack: string[]}} Stacked
 * @typedef {Owner & {device: number, duration_ns: number, busy: boolean, stuck: boolean, at_least: boolean,
 *     ended: boolean, threads: (Stacked & {tid: number, name: string, state: string})[],
 *     candidates: (Stacked & {kernel: string | null, graph_id: number, launches: number,
 *     usual_ns: number | null, has_started: boolean})[]}} Pause
 */

const MOST_INCIDENT_PARTS = 16;
const ROWS_OF_HOLDERS = 20;
const MEMORY_LINES = [["Allocated from the driver", "#218bff", "bytes"], ["In use", "#d18616", "used_bytes"]];

/** @param {Element} parent @param {Memory["series"]} series */
function drawMemoryChart(parent, series) {
  const times = series.end_ns, first = times[0], last = times[times.length - 1], top = Math.max(...series.bytes);
  if (!(last > first && top)) return;
  const legend = add(parent, "p", `From ${asTime(first)} to ${asTime(last)}, and from 0 to ${asBytes(top)}:`);
  const chart = addShape(parent, "svg", { viewBox: "0 -4 1000 108", preserveAspectRatio: "none", role: "img",
                                          "aria-label": "GPU memory over time" });

  legend.className = "legend";
  addShape(chart, "path", { d: "M0,0H1000M0,50H1000M0,100H1000", class: "grid" });
  for (const [title, colour, part] of MEMORY_LINES) {
    addShape(chart, "path", { d: pathOf({ ...series, top: times.map(() => top) }, part, "top"), stroke: colour });
    add(legend, "span", title).style.borderBottom = `3px solid ${colour}`;
  }
}

/** @param {Memory} memory @param {number} place */
function drawMemoryPart(memory, place) {
  const details = /** @type {HTMLDetailsElement} */ (add(byId("memory-parts"), "details"));

  details.open = !place;
  add(details, "summary", `GPU ${memory.device} in ${processTitle(memory)}: ${asBytes(memory.peak_bytes)} at its peak` +
    (memory.gpu_total_bytes ? `, of ${asBytes(memory.gpu_total_bytes)}` : "") +
    (memory.reserved_bytes ? `; PyTorch had reserved ${asBytes(memory.reserved_bytes)}, and allocated ` +
                             `${asBytes(memory.allocated_bytes || 0)} of that` : ""));
  drawMemoryChart(details, memory.series);
  plainTable(details, ["Share", "Bytes", "Line guessed for", "Holder"], memory.holders.slice(0, ROWS_OF_HOLDERS).map(row =>
    [asPercent(row.bytes, memory.peak_bytes), asBytes(row.bytes), row.guessed_bytes ? asBytes(row.guessed_bytes) : "",
     row.label]));
}

function drawMemory() {
  const parts = report.memory.filter(memory => memory.peak_bytes).sort((a, b) => b.peak_bytes - a.peak_bytes);

  byId("memory").hidden = !parts.length;
  parts.slice(0, MOST_INCIDENT_PARTS).forEach(drawMemoryPart);
  if (parts.length > MOST_INCIDENT_PARTS) {
    add(byId("memory-parts"), "p", `And ${asCount(parts.length - MOST_INCIDENT_PARTS)} more with lower peaks.`);
  }
}

/** @param {Element} parent @param {string} title @param {Stacked} row */
function drawStack(parent, title, { source, stack }) {
  const details = add(parent, "details");

  add(details, "summary", title + (source ? `, ${asSource(source)}` : ""));
  const list = add(details, "ul");
  for (const frame of stack.length ? stack : ["Its stack is not known."]) add(list, "li", frame);
}

/** @param {Pause} pause */
function drawPause(pause) {
  const card = add(byId("pauses"), "article");
  const state = pause.stuck ? "stuck" : pause.busy ? "busy, with no new work," : "idle";

  add(card, "h3", `GPU ${pause.device} in ${processTitle(pause)} ${pause.ended ? "was" : "has been"} ${state} for ` +
    (pause.at_least ? "at least " : "") + asTime(pause.duration_ns));
  if (pause.candidates.length) add(card, "p", "Where the GPU may be, the likeliest first:");
  for (const candidate of pause.candidates) {
    const name = candidate.kernel === null ? `graph ${candidate.graph_id}` : shortNames.get(candidate.kernel) || candidate.kernel;
    drawStack(card, `${asCount(candidate.launches)} × ${name}${candidate.has_started ? " (has started)" : ""}, ` +
      (candidate.usual_ns ? `usually ${asTime(candidate.usual_ns)}` : "never timed"), candidate);
  }
  if (pause.threads.length) add(card, "p", "The host's threads:");
  for (const thread of pause.threads) drawStack(card, `${thread.tid} (${thread.name}) ${thread.state}`, thread);
}

function drawPauses() {
  byId("pauses").hidden = !report.pauses.length;
  report.pauses.slice(0, MOST_INCIDENT_PARTS).forEach(drawPause);
}
