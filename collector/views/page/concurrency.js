// Draws what a timeline says of each GPU: its overlap, its longest gaps and its streams.
/* global addFacts, addFold, addLink, addSection, addTable, asCount, asMilliseconds, asPercent, asSource, asTime */
/* global byId, drawSome, gapChoice, inScope, numberColumn, processTitle, report, spanAround, spanText */
/* exported drawConcurrency */
"use strict";

/**
 * @typedef {{start_ns: number, duration_ns: number, host_was: string, source: Source}} Gap
 * @typedef {Owner & {device: number, start_ns: number, busy_ns: number, idle_ns: number, copy_ns: number,
 *     copy_overlapped_ns: number, nccl_ns: number, nccl_exposed_ns: number, queues: number,
 *     launch_delay_p50_ns: number, launch_delay_p99_ns: number, overlap_ns: number[],
 *     longest_gaps: Gap[], streams: {stream: number, kind: string, priority: number,
 *     operations: number, busy_ns: number, queues: number[]}[]}} Concurrency
 */

const USUAL_CONCURRENCIES = 8;

/** @param {Element} cell @param {Concurrency} gpu @param {Gap} gap */
function addGapLink(cell, { process }, gap) {
  const span = { start: gap.start_ns, end: gap.start_ns + gap.duration_ns };

  addLink(cell, asTime(gap.duration_ns), {
    ...gapChoice({ process, span }),
    span: spanText(spanAround(span)),
  }).addEventListener("click", () => byId("tracks").focus());
}

/** @param {Element} parent @param {string} id @param {Concurrency} gpu */
function drawConcurrencyOfGpu(parent, id, gpu) {
  const whole = gpu.busy_ns + gpu.idle_ns;
  const levels = gpu.overlap_ns.map((ns, level) =>
    ns >= whole / 200 ? `${level} for ${asPercent(ns, whole)}` : "",
  );

  addFacts(parent, [
    ["Operations at once", levels.filter(Boolean).join(", ")],
    [
      "Copies",
      gpu.copy_ns
        ? `${asTime(gpu.copy_ns)}, ${asPercent(gpu.copy_overlapped_ns, gpu.copy_ns)} beside kernels`
        : "",
    ],
    [
      "NCCL",
      gpu.nccl_ns
        ? `${asTime(gpu.nccl_ns)}, ${asPercent(gpu.nccl_exposed_ns, gpu.nccl_ns)} not hidden by compute`
        : "",
    ],
    [
      "From launch to start",
      gpu.launch_delay_p99_ns
        ? `median ${asTime(gpu.launch_delay_p50_ns)}, p99 ${asTime(gpu.launch_delay_p99_ns)}`
        : "",
    ],
  ]);
  addTable(parent, {
    id: `${id}-gaps`,
    noun: "gap",
    rows: gpu.longest_gaps,
    columns: [
      numberColumn("Longest gaps", gap => gap.duration_ns, asTime, {
        style: "gap",
        draw: (cell, gap) => addGapLink(cell, gpu, gap),
      }),
      numberColumn("Start", gap => gap.start_ns, asMilliseconds),
      {
        title: "The host was",
        text: gap => gap.host_was + (gap.source ? ` (${asSource(gap.source)})` : ""),
        style: "wide",
      },
    ],
  });
  addTable(parent, {
    id: `${id}-streams`,
    noun: "stream",
    rows: gpu.streams,
    columns: [
      numberColumn("Stream", use => use.stream, String),
      { title: "Kind", text: use => use.kind, style: "text" },
      numberColumn("Priority", use => use.priority, String),
      numberColumn("Operations", use => use.operations, asCount),
      numberColumn("Busy", use => use.busy_ns, asTime),
      { title: "Hardware queues", text: use => use.queues.join(", "), style: "wide" },
    ],
  });
}

/** @param {Element} parent */
function drawConcurrency(parent) {
  const gpus = inScope(report.concurrency);
  if (!gpus.length) return;
  const section = addSection(parent, "concurrency", "Gaps and streams");

  drawSome(section, "concurrency", gpus, USUAL_CONCURRENCIES, (gpu, index) => {
    const id = `streams-${gpu.process}-${gpu.device}`,
      whole = gpu.busy_ns + gpu.idle_ns;

    addFold(
      section,
      id,
      `GPU ${gpu.device} in ${processTitle(gpu)}: busy ${asPercent(gpu.busy_ns, whole)} of ${asTime(whole)}; ` +
        `streams: ${gpu.streams.length}; hardware queues: ${gpu.queues || "not known"}`,
      body => drawConcurrencyOfGpu(body, id, gpu),
      !index,
    );
  });
}
