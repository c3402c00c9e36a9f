// Draws the findings and the concurrency figures.
/* global report, byId, add, asTime, asCount, asPercent, shortNames, showMoment, processTitle */
/* exported drawAdvice, plainTable, asSource */
"use strict";

/**
 * @typedef {{file: string, line: number, function: string} | null} Source
 * @typedef {Owner & {id: string, repeats: number, is_repeat: boolean, device: number, title: string, evidence: string,
 *     cure: string, gain: string, kernel: string | null, source: Source}} Finding
 * @typedef {{start_ns: number, duration_ns: number, host_was: string, source: Source}} Gap
 * @typedef {Owner & {device: number, start_ns: number, busy_ns: number, idle_ns: number, copy_ns: number,
 *     copy_overlapped_ns: number, nccl_ns: number, nccl_exposed_ns: number, queues: number,
 *     launch_delay_p50_ns: number, launch_delay_p99_ns: number, overlap_ns: number[],
 *     longest_gaps: Gap[], streams: {stream: number, kind: string, priority: number,
 *     operations: number, busy_ns: number, queues: number[]}[]}} Concurrency
 */

/** @param {Source} source */
const asSource = source => (source ? `${source.file.split("/").pop()}:${source.line}` : "");

/**
 * The last column is the wide one. Returns the rows.
 * @param {Element} parent @param {string[]} titles @param {string[][]} rows
 */
function plainTable(parent, titles, rows) {
  const table = add(parent, "table");

  return [titles, ...rows].map(cells => {
    const line = add(table, "tr");
    for (const text of cells) add(line, cells === titles ? "th" : "td", text);
    /** @type {Element} */ (line.lastChild).className = "wide";
    return line;
  }).slice(1);
}

/** @param {Finding} finding */
function drawFinding(finding) {
  const card = add(byId("findings"), "article");
  const kernel = finding.kernel && (shortNames.get(finding.kernel) || finding.kernel);
  const owners = processTitle(finding) + (finding.repeats ? ` and ${finding.repeats} more` : "");
  const where = [`GPU ${finding.device} in ${owners}`, asSource(finding.source), kernel];

  add(add(card, "h3", finding.title + " "), "code", finding.id);
  const list = add(card, "dl");
  for (const [term, text] of [["Where", where.filter(Boolean).join(", ")], ["Evidence", finding.evidence],
                              ["Cure", finding.cure], ["Gain", finding.gain]]) {
    add(list, "dt", term);
    add(list, "dd", text);
  }
}

/** @param {Concurrency} gpu */
function drawConcurrency(gpu) {
  const whole = gpu.busy_ns + gpu.idle_ns;
  const details = add(byId("concurrency"), "details");
  const levels = gpu.overlap_ns.map((ns, level) => (ns >= whole / 200 ? `${level} for ${asPercent(ns, whole)}` : ""));

  add(details, "summary", `GPU ${gpu.device} in ${processTitle(gpu)}: busy ${asPercent(gpu.busy_ns, whole)} of ` +
    `${asTime(whole)}; streams: ${gpu.streams.length}; hardware queues: ${gpu.queues || "not known"}`);
  for (const line of [
    `Operations at once: ${levels.filter(Boolean).join(", ")}`,
    gpu.copy_ns && `Copies: ${asTime(gpu.copy_ns)}, ${asPercent(gpu.copy_overlapped_ns, gpu.copy_ns)} beside kernels`,
    gpu.nccl_ns && `NCCL: ${asTime(gpu.nccl_ns)}, ${asPercent(gpu.nccl_exposed_ns, gpu.nccl_ns)} not hidden by compute`,
    `From launch to start: median ${asTime(gpu.launch_delay_p50_ns)}, p99 ${asTime(gpu.launch_delay_p99_ns)}`,
  ]) {
    if (line) add(details, "p", line);
  }
  plainTable(details, ["Gap (click to see)", "At", "The host was"], gpu.longest_gaps.map(gap =>
    [asTime(gap.duration_ns), `${(gap.start_ns / 1e6).toFixed(3)} ms`,
     gap.host_was + (gap.source ? ` (${asSource(gap.source)})` : "")]))
    .forEach((row, i) => {
      row.className = "link";
      row.onclick = () => showMoment(gpu.longest_gaps[i].start_ns, gpu.longest_gaps[i].duration_ns);
    });
  plainTable(details, ["Stream", "Kind", "Priority", "Operations", "Busy", "Hardware queues"], gpu.streams.map(use =>
    [`${use.stream}`, use.kind, `${use.priority}`, asCount(use.operations), asTime(use.busy_ns), use.queues.join(", ")]));
}

function drawAdvice() {
  byId("findings").hidden = !report.findings.length && !report.concurrency.length && !report.unexplained.length;
  if (!report.findings.length) add(byId("findings"), "p", "None.");
  report.findings.filter(finding => !finding.is_repeat).forEach(drawFinding);
  for (const unknown of report.unexplained) {
    add(byId("findings"), "p", `Not known: what would keep the GPU of ${processTitle(unknown)} busy. ${unknown.evidence}`);
  }
  report.concurrency.forEach(drawConcurrency);
}
