// Draws the launches and threads of a GPU that stood still.
/* global add, addFold, addNote, addSection, addStyled, asCount, asSource, asTime, drawSome, graphTitle, inScope */
/* global kernelTitle, keyOf, processTitle, report, sayNone */
/* exported drawHangs */
"use strict";

/**
 * @typedef {{source: Source, stack: string[]}} Stacked
 * @typedef {Owner & {device: number, start_ns: number, duration_ns: number, busy: boolean, stuck: boolean,
 *     at_least: boolean, ended: boolean, threads: (Stacked & {tid: number, name: string, state: string})[],
 *     candidates: (Stacked & {kernel: string | null, graph_id: number, launches: number,
 *     usual_ns: number | null, has_started: boolean})[]}} Pause
 */

const USUAL_PAUSES = 16;

/** @param {Element} parent @param {string} id @param {string} title @param {Stacked} row */
function drawStack(parent, id, title, { source, stack }, isOpen = false) {
  addFold(
    parent,
    id,
    title + (source ? `, ${asSource(source)}` : ""),
    body => {
      const list = addStyled(body, "ul", "stack");
      for (const frame of stack.length ? stack : ["Its stack is not known."]) add(list, "li", frame);
    },
    isOpen,
  );
}

/** @param {Element} parent @param {Pause} pause */
function drawPause(parent, pause) {
  const card = add(parent, "article"),
    state = pause.stuck ? "stuck" : pause.busy ? "busy, with no new work," : "idle";
  const id = `hang-${keyOf(`${processTitle(pause)} ${pause.device} ${pause.ended ? pause.start_ns : ""}`)}`;

  add(
    card,
    "h3",
    `GPU ${pause.device} in ${processTitle(pause)} ${pause.ended ? "was" : "has been"} ${state} for ` +
      (pause.at_least ? "at least " : "") +
      asTime(pause.duration_ns),
  );
  if (pause.candidates.length) addNote(card, "Where the GPU may be, the likeliest first:");
  pause.candidates.forEach((candidate, index) => {
    const name = candidate.kernel === null ? graphTitle(candidate.graph_id) : kernelTitle(candidate.kernel);

    drawStack(
      card,
      `${id}-launch-${index}`,
      `${asCount(candidate.launches)} × ${name}` +
        `${candidate.has_started ? " (has started)" : ""}, ` +
        (candidate.usual_ns ? `usually ${asTime(candidate.usual_ns)}` : "never timed"),
      candidate,
      !index,
    );
  });
  if (pause.threads.length) addNote(card, "The host's threads:");
  for (const thread of pause.threads) {
    drawStack(card, `${id}-thread-${thread.tid}`, `${thread.tid} (${thread.name}) ${thread.state}`, thread);
  }
}

/** @param {Element} parent */
function drawHangs(parent) {
  const section = addSection(parent, "hangs", "Where the GPU and the host stand still"),
    pauses = inScope(report.pauses);

  if (!pauses.length) sayNone(section, "hang");
  drawSome(section, "hangs", pauses, USUAL_PAUSES, pause => drawPause(section, pause));
}
