// The slice or gap that is chosen in the timeline: how the address has it, and what is said about it.
/* global TRACK_CALLS, TRACK_STREAM, add, addButton, addCopyButton, addFacts, addLink, addNote, addStyled, address */
/* global allTracks, asCount, asSource, asTime, counted, firstFrom, identityOf, isOn, kernelChoice, linkedSlices */
/* global lookOf, parseSpan, processTitle, remembered, report, rowOfTrack, scope, shownTracks, slicesOf */
/* global spanAround, spanOfSlice, spanText, stacks, timeline, visible */
/* exported drawChoice, gapAt, gapChoice */
"use strict";

/** @typedef {{process: number, span: Span}} ChosenGap */

const DETAIL_TERMS = new Map(
  Object.entries({
    grid: "Grid",
    block: "Block",
    registers: "Registers",
    shared_bytes: "Shared bytes",
    bytes: "Bytes",
    from: "From memory",
    to: "To memory",
    stream: "Stream",
    queue: "Hardware queue",
    graph: "Graph",
    event: "Event",
    source: "Line",
  }),
);

/** @param {SliceAt} slice */
const sliceChoice = ({ track, index }) => ({ slice: `${allTracks().indexOf(track)}.${index}`, gap: null });
/** @param {ChosenGap} gap */
const gapChoice = ({ process, span }) => ({ gap: `${process}.${spanText(span)}`, slice: null });

/** @returns {SliceAt | undefined} */
function chosenSlice() {
  const [number, index] = address.get("slice").split(".").map(Number),
    track = allTracks()[number];
  if (!track || !(Number.isInteger(index) && index >= 0 && index < track.count)) return undefined;

  return rowOfTrack(track) >= 0 ? { track, index } : sameInOtherTracks({ track, index });
}

/**
 * An operation is in several tracks, such as its stream's and its queue's, of which only one is shown.
 * @param {SliceAt} slice
 */
function sameInOtherTracks(slice) {
  const { start } = spanOfSlice(slice);

  return shownTracks()
    .filter(track => track.process === slice.track.process && track.kind > TRACK_CALLS)
    .map(track => ({ track, index: firstFrom(slicesOf(track).starts, start) }))
    .find(other => spanOfSlice(other).start === start && lookOf(other) === lookOf(slice));
}

/** @returns {ChosenGap | undefined} */
function chosenGap() {
  const [process, text = ""] = address.get("gap").split("."),
    span = parseSpan(text);
  return span && shownTracks().some(track => track.process === Number(process))
    ? { process: Number(process), span }
    : undefined;
}

/** @param {SliceAt} slice */
const linksOfChosen = slice =>
  remembered("links", [sliceChoice(slice), scope().key, isOn("queues"), isOn("apart")], () =>
    linkedSlices(slice),
  );

/**
 * The time round a moment in which a track's GPU runs nothing of its process's, if there is one.
 * @param {Track} track @param {number} ns @returns {ChosenGap | undefined}
 */
function gapAt({ process, device }, ns) {
  const span = { start: -Infinity, end: Infinity };

  for (const track of timeline.tracks.filter(
    each => each.kind === TRACK_STREAM && each.process === process && each.device === device,
  )) {
    const { starts, ends } = slicesOf(track),
      next = firstFrom(ends, ns);

    if (next) span.start = Math.max(span.start, ends[next - 1]);
    if (next < track.count) span.end = Math.min(span.end, starts[next]);
  }
  return isFinite(span.end - span.start) && span.end > ns ? { process, span } : undefined;
}

/** @param {number} ns */
const asMilliseconds = ns => `${(ns / 1e6).toFixed(3)} ms`;

/** @param {SliceAt} slice */
function sliceFacts(slice) {
  const { track, index } = slice,
    { start, end } = spanOfSlice(slice);

  return [
    ["Duration", asTime(end - start)],
    ["Start", asMilliseconds(start)],
    ...lookOf(slice).details.map(([term, value]) => [
      DETAIL_TERMS.get(term) || term,
      value === null ? asCount(slicesOf(track).values[index]) : `${value}`,
    ]),
    ["Track", `${track.name}, in ${processTitle(track)}`],
  ];
}

/** @param {Element} parent @param {string} title @param {string[][]} facts */
function drawPinned(parent, title, facts) {
  const known = facts.filter(([, text]) => text),
    tools = addStyled(parent, "div", "tools");

  add(tools, "h3", title);
  addFacts(parent, known);
  addCopyButton(tools, "copy-pinned", [title, ...known.map(fact => fact.join(": "))].map(visible).join("\n"));
  addButton(tools, "unpin", "Unpin", () => address.set({ slice: null, gap: null }));
  return tools;
}

/** @param {Element} parent @param {SliceAt} slice */
function drawChosenSlice(parent, slice) {
  const { name, kernel } = lookOf(slice),
    { call, operations } = linksOfChosen(slice);
  const isCall = slice.track.kind === TRACK_CALLS,
    other = isCall ? operations[0] : call;
  const delay = !isCall && call ? spanOfSlice(slice).start - spanOfSlice(call).start : 0;
  const tools = drawPinned(
    parent,
    kernel !== undefined && isOn("whole", stacks.full_names) ? timeline.kernels[kernel] : name,
    [
      ...sliceFacts(slice),
      ["From launch to start", delay > 0 ? asTime(delay) : ""],
      ["Launched", isCall && operations.length ? counted(operations.length, "operation") : ""],
    ],
  );

  if (kernel !== undefined)
    addLink(tools, "Look inside this kernel", kernelChoice(timeline.kernels[kernel])).id = "look-inside";
  if (other) {
    addLink(tools, isCall ? "Go to what it launched" : "Go to its launch", {
      ...sliceChoice(other),
      span: spanText(spanAround(spanOfSlice(other))),
    }).id = "follow";
  }
}

/**
 * Only a GPU's longest gaps have a known cause.
 * @param {Element} parent @param {ChosenGap} gap
 */
function drawChosenGap(parent, { process, span }) {
  const known = report.concurrency
    .filter(gpu => gpu.process === process)
    .flatMap(gpu => gpu.longest_gaps)
    .find(gap => gap.start_ns === span.start || gap.start_ns + gap.duration_ns === span.end);
  const identity = identityOf({ process });

  drawPinned(parent, "A gap between the GPU's operations", [
    ["Duration", asTime(span.end - span.start)],
    ["Start", asMilliseconds(span.start)],
    ["Process", identity ? identity.title : ""],
    ["The host was", known ? known.host_was : "doing what its threads' tracks show"],
    ["Line", known ? asSource(known.source) : ""],
  ]);
}

/** @param {HTMLElement} parent */
function drawChoice(parent) {
  const slice = chosenSlice(),
    gap = chosenGap();

  parent.replaceChildren();
  if (slice) drawChosenSlice(parent, slice);
  else if (gap) drawChosenGap(parent, gap);
  else addNote(parent, "Click a slice, or a gap on the GPU, to pin its details here.");
}
