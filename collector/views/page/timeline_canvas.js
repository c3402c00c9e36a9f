// Paints the part of the timeline that is in sight.
/* global chosenGap, chosenSlice, colourOf, entryOf, firstFrom, foundBefore, linksOfChosen, searchText, slicesOf */
/* global spanOfSlice, timeline, timelineRows, visible */
/* exported paintTimeline */
"use strict";

/**
 * Sizes are in CSS pixels. `scrolled` is how much of the rows is above the canvas.
 * @typedef {{span: Span, rows: TimelineRow[], width: number, height: number, labelWidth: number,
 *     scrolled: number}} Viewport
 * @typedef {CanvasRenderingContext2D} Pen
 */

const ROW_HEIGHT = 20,
  SLICE_HEIGHT = 18,
  AXIS_HEIGHT = 22,
  LETTER_WIDTH = 6;
const MOST_ARROWS = 50;

/** @param {Viewport} port */
const nsPerPixel = ({ span, width, labelWidth }) => (span.end - span.start) / (width - labelWidth);
/** @param {Viewport} port @param {number} ns */
const pixelOf = (port, ns) => port.labelWidth + (ns - port.span.start) / nsPerPixel(port);
/** @param {Viewport} port @param {number} x */
const momentOf = (port, x) => port.span.start + (x - port.labelWidth) * nsPerPixel(port);
/** @param {Viewport} port @param {number} row */
const topOfRow = (port, row) => AXIS_HEIGHT + row * ROW_HEIGHT - port.scrolled;
/**
 * -1 if it is not shown.
 * @param {Track} track
 */
const rowOfTrack = track => timelineRows().findIndex(row => row.track === track);

/** @param {Pen} pen @param {string} text @param {number} x @param {number} top @param {number} width */
function paintText(pen, text, x, top, width) {
  const room = Math.floor(width / LETTER_WIDTH);
  pen.fillText(text.length > room ? text.slice(0, room - 1) + "…" : text, x, top + 13, width);
}

/**
 * Each tick's place and text.
 * @param {Viewport} port
 */
function ticksOf(port) {
  const least = 110 * nsPerPixel(port),
    decade = 10 ** Math.floor(Math.log10(least));
  const step = decade * ([1, 2, 5].find(factor => factor * decade >= least) || 10);
  const digits = Math.max(0, 6 - Math.floor(Math.log10(step))),
    first = Math.ceil(port.span.start / step);

  return Array.from({ length: Math.ceil(port.span.end / step) - first }, (_, i) => (first + i) * step).map(
    ns => ({ x: Math.round(pixelOf(port, ns)), text: `${(ns / 1e6).toFixed(digits)} ms` }),
  );
}

/**
 * Slices that share a pixel are one bar, as high as the share of the pixel's time that they fill.
 * @param {Pen} pen @param {Viewport} port @param {Track} track @param {number} top
 * @param {(name: string) => string} colour
 */
function paintTrack(pen, port, track, top, colour) {
  const { starts, ends, looks, busyBefore } = slicesOf(track),
    found = searchText() && foundBefore(track);

  for (
    let i = firstFrom(ends, port.span.start), next;
    i < track.count && starts[i] < port.span.end;
    i = next
  ) {
    const left = Math.max(pixelOf(port, starts[i]), port.labelWidth),
      look = timeline.looks[looks[i]];
    const width = Math.min(pixelOf(port, ends[i]), port.width) - left;

    next = Math.max(i + 1, width >= 1 ? 0 : firstFrom(ends, momentOf(port, Math.floor(left) + 1)));
    pen.fillStyle = colour(found && found[next] > found[i] ? "match" : look.category);
    if (width < 1) {
      const height =
        SLICE_HEIGHT * Math.min(1, 0.25 + (0.75 * (busyBefore[next] - busyBefore[i])) / nsPerPixel(port));
      pen.fillRect(Math.floor(left), top + SLICE_HEIGHT - height, 1, height);
      continue;
    }
    pen.fillRect(left, top, width > 4 ? width - 1 : width, SLICE_HEIGHT);
    if (width < 30) continue;
    pen.fillStyle = colour("ink");
    paintText(pen, look.name, left + 3, top, width - 6);
  }
}

/**
 * The left edge and width of a span, which is never too thin to see.
 * @param {Viewport} port @param {Span} span
 */
function markOf(port, span) {
  const [left, right] = [span.start, span.end].map(ns =>
    Math.max(-9, Math.min(pixelOf(port, ns), port.width + 9)),
  );
  return { left, width: Math.max(right - left, 2) };
}

/**
 * Outlines the chosen slice, and joins its call to what that launched.
 * @param {Pen} pen @param {Viewport} port @param {SliceAt} slice
 */
function paintChosen(pen, port, slice) {
  const { call, operations } = linksOfChosen(slice),
    { left, width } = markOf(port, spanOfSlice(slice));
  /** @param {SliceAt} each @returns {[number, number]} */
  const anchor = each => [
    pixelOf(port, spanOfSlice(each).start),
    topOfRow(port, rowOfTrack(each.track)) + SLICE_HEIGHT / 2,
  ];

  pen.lineWidth = 2;
  pen.strokeRect(left, topOfRow(port, rowOfTrack(slice.track)), width, SLICE_HEIGHT);
  if (!call) return;
  pen.lineWidth = 1;
  pen.beginPath();
  for (const operation of slice.track === call.track ? operations.slice(0, MOST_ARROWS) : [slice]) {
    pen.moveTo(...anchor(call));
    pen.lineTo(...anchor(operation));
  }
  pen.stroke();
}

/**
 * Shades the gap across its process's rows.
 * @param {Pen} pen @param {Viewport} port @param {ChosenGap} gap
 */
function paintGap(pen, port, gap) {
  const own = port.rows.flatMap(({ track }, row) => (track && track.process === gap.process ? [row] : []));
  const { left, width } = markOf(port, gap.span),
    top = topOfRow(port, own[0]),
    height = own.length * ROW_HEIGHT;

  pen.globalAlpha = 0.18;
  pen.fillRect(left, top, width, height);
  pen.globalAlpha = 1;
  pen.lineWidth = 2;
  pen.strokeRect(left, top, width, height - 1);
}

/** @param {HTMLCanvasElement} canvas @param {Viewport} port */
function paintTimeline(canvas, port) {
  const pen = /** @type {Pen} */ (canvas.getContext("2d")),
    ticks = ticksOf(port);
  const first = Math.floor(port.scrolled / ROW_HEIGHT),
    rows = port.rows.slice(first, first + Math.ceil(port.height / ROW_HEIGHT));
  const slice = chosenSlice(),
    gap = chosenGap(),
    colours = new Map();
  /** @param {string} name @returns {string} */
  const colour = name => entryOf(colours, name, () => colourOf(name));

  canvas.width = Math.round(port.width * devicePixelRatio);
  canvas.height = Math.round(port.height * devicePixelRatio);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  pen.fillStyle = colour("rule");
  for (const { x } of ticks) pen.fillRect(x, 0, 1, port.height);
  rows.forEach(({ track }, i) => track && paintTrack(pen, port, track, topOfRow(port, first + i), colour));
  pen.fillStyle = pen.strokeStyle = colour("accent");
  if (gap) paintGap(pen, port, gap);
  pen.strokeStyle = colour("ink");
  if (slice) paintChosen(pen, port, slice);

  pen.clearRect(0, 0, port.labelWidth, port.height);
  rows.forEach(({ title, track }, i) => {
    const top = topOfRow(port, first + i);

    pen.fillStyle = colour("hover");
    if (!track) pen.fillRect(0, top, port.width, SLICE_HEIGHT);
    pen.fillStyle = colour("ink");
    pen.font = `${track ? "" : "bold "}11px system-ui, sans-serif`;
    paintText(pen, visible(title), 4, top, (track ? port.labelWidth : port.width) - 8);
  });
  pen.clearRect(0, 0, port.width, AXIS_HEIGHT);
  pen.font = "11px system-ui, sans-serif";
  pen.fillStyle = colour("faint");
  for (const { x, text } of ticks) {
    pen.fillRect(x, 4, 1, AXIS_HEIGHT - 4);
    if (x + 4 + pen.measureText(text).width <= port.width) pen.fillText(text, x + 4, 14);
  }
}
