// Draws GPU memory over time, and who held it at its peak and when it ran out.
/* global add, addChart, addFold, addNote, addSection, addStyled, addTable, asBytes, asSource, asTime, drawFlame */
/* global drawSome, inScope, keyOf, numberColumn, pathsInScope, processTitle, report, sayNone, scope, shareColumn */
/* global sumOf */
/* exported drawMemory */
"use strict";

/**
 * @typedef {{bytes: number, label: string, guessed_bytes: number}} Holder
 * @typedef {Owner & {device: number, peak_bytes: number, reserved_bytes: number | null,
 *     allocated_bytes: number | null, gpu_total_bytes: number | null, holders: Holder[],
 *     failure: {time_ns: number, request_bytes: number, source: Source, holders: Holder[]} | null,
 *     series: {end_ns: number[], bytes: number[], used_bytes: number[]}}} Memory
 */

const USUAL_MEMORIES = 8,
  USUAL_HOLDERS = 10;

/** @param {Element} parent @param {string} id @param {string} title @param {Holder[]} rows */
function addHolders(parent, id, title, rows) {
  addTable(parent, {
    id,
    noun: "holder",
    rows,
    most: USUAL_HOLDERS,
    names: row => [row.label],
    columns: [
      { title, text: row => row.label, style: "wide" },
      shareColumn(
        row => row.bytes,
        sumOf(rows, row => row.bytes),
      ),
      numberColumn("Bytes", row => row.bytes, asBytes),
      rows.some(row => row.guessed_bytes) &&
        numberColumn("Line guessed for", row => row.guessed_bytes || null, asBytes, {
          hint: "Bytes whose line is that of earlier allocations that seemed alike",
        }),
    ],
  });
}

/** @param {Element} parent @param {string} id @param {Memory} memory */
function drawMemoryOfProcess(
  parent,
  id,
  { series, failure, holders, reserved_bytes: reserved, allocated_bytes: allocated },
) {
  if (failure) {
    addStyled(
      parent,
      "p",
      "warning",
      `It ran out of memory: a request for ${asBytes(failure.request_bytes)}` +
        `${failure.source ? ` from ${asSource(failure.source)}` : ""} failed after ${asTime(failure.time_ns)}.`,
    );
  }
  addChart(parent, {
    id: `${id}-chart`,
    label: "GPU memory over time",
    times: series.end_ns,
    format: asBytes,
    top: series.bytes.reduce((most, bytes) => Math.max(most, bytes), 0),
    lines: [
      { key: "driver", title: "Allocated from the driver", colour: "blue", values: series.bytes },
      { key: "used", title: "In use", colour: "orange", values: series.used_bytes, isDashed: true },
    ],
  });
  if (reserved)
    add(
      parent,
      "p",
      `At the peak, PyTorch had reserved ${asBytes(reserved)}, ` +
        `and allocated ${asBytes(allocated || 0)} of that.`,
    );
  addHolders(parent, `${id}-holders`, "Holder at the peak", holders);
  if (failure) addHolders(parent, `${id}-failure`, "Holder when it ran out", failure.holders);
}

/** @param {Element} parent */
function drawMemory(parent) {
  const section = addSection(parent, "memory", "GPU memory");
  const parts = inScope(report.memory)
    .filter(memory => memory.peak_bytes || memory.failure)
    .sort((a, b) => Number(Boolean(b.failure)) - Number(Boolean(a.failure)) || b.peak_bytes - a.peak_bytes);
  const whole = sumOf(pathsInScope("memory"), path => path[2]);

  if (!parts.length) {
    sayNone(section, "GPU memory");
    return undefined;
  }
  drawSome(section, "memories", parts, USUAL_MEMORIES, (memory, index) => {
    const id = `memory-${keyOf(processTitle(memory))}-${memory.device}`;
    const title =
      `GPU ${memory.device} in ${processTitle(memory)}: ${asBytes(memory.peak_bytes)} at its peak` +
      (memory.gpu_total_bytes ? `, of ${asBytes(memory.gpu_total_bytes)}` : "") +
      (memory.failure ? "; it ran out" : "");

    addFold(section, id, title, body => drawMemoryOfProcess(body, id, memory), !index);
  });
  const flame = addSection(parent, "memory-stacks", "Who held it at the peak");
  addNote(
    flame,
    "Width is bytes, at each process's own peak. Memory without a line has no frames below its process.",
  );
  return drawFlame(flame, {
    kind: "memory",
    whole,
    wholeText: `the ${asBytes(whole)} at the peak in ${scope().title}`,
    format: asBytes,
    upward: "From the allocation upward",
  });
}
