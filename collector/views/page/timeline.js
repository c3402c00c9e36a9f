// Draws the zoomable timeline on a canvas.
/* global report, byId, add, asTime, matches, showInside, processTitle */
/* exported startTimeline, showMoment, showWork */
"use strict";

/**
 * A slice is its track, start, duration, look, and a number that it shares with its call, or 0.
 * @typedef {[number, number, number, number, number]} Slice
 * @typedef {Owner & {process: number, kind: number, device: number, number: number, lane: number,
 *     name: string, slices: Slice[], top: number}} Track
 * @typedef {{name: string, category: string, kernel?: number, details: [string, string | number][]}} Look
 */

const TRACK_CALLS = 1, TRACK_STREAM = 2, TRACK_QUEUE = 3;
const ROW_HEIGHT = 18, AXIS_HEIGHT = 20, LABEL_WIDTH = 290, LETTER_WIDTH = 6;
const LONGEST_CLICK = 4; // pixels; more is a drag

/** @type {{slices: Slice[], tracks: Track[], looks: Look[], kernels: string[], is_cut: boolean}} */
let timeline;
/** @type {HTMLCanvasElement} */
let canvas;
const extent = { start: Infinity, end: -Infinity };
const shown = { start: 0, end: 1, call: 0, tracks: /** @type {Track[]} */ ([]) };

const nsPerPixel = () => (shown.end - shown.start) / (canvas.clientWidth - LABEL_WIDTH);
/** @param {number} ns */
const pixelOf = ns => LABEL_WIDTH + (ns - shown.start) / nsPerPixel();
/** @param {number} x */
const momentOf = x => shown.start + (x - LABEL_WIDTH) * nsPerPixel();
/** @param {string} name */
const colour = name => getComputedStyle(canvas).getPropertyValue(`--${name}`);

/**
 * The index of the first slice that ends after this moment.
 * @param {Slice[]} slices @param {number} ns
 */
function firstAfter(slices, ns) {
  let low = 0;
  for (let high = slices.length; low < high;) {
    const middle = (low + high) >> 1;
    if (slices[middle][1] + slices[middle][2] < ns) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @param {CanvasRenderingContext2D} pen */
function drawAxis(pen) {
  const least = 130 * nsPerPixel(), decade = 10 ** Math.floor(Math.log10(least));
  const step = decade * ([1, 2, 5].find(factor => factor * decade >= least) || 10);

  for (let tick = Math.ceil(shown.start / step); tick * step < shown.end; tick++) {
    pen.fillStyle = colour("rule");
    pen.fillRect(pixelOf(tick * step), 0, 1, canvas.clientHeight);
    pen.fillStyle = colour("faint");
    const digits = Math.max(0, 6 - Math.floor(Math.log10(step)));
    pen.fillText(`${((tick * step) / 1e6).toFixed(digits)} ms`, pixelOf(tick * step) + 4, 12);
  }
}

/** @param {CanvasRenderingContext2D} pen @param {Track} track @param {string[]} fills */
function drawTrack(pen, track, fills) {
  const ink = colour("ink");
  let drawnTo = -1;

  pen.fillStyle = ink;
  if (!track.lane) {
    const owner = report.processes.length > 1 ? `${processTitle(track)}: ` : "";
    pen.fillText(owner + track.name, 0, track.top + 12, LABEL_WIDTH - 8);
  }
  for (let i = firstAfter(track.slices, shown.start); i < track.slices.length; i++) {
    const [, start, duration, look] = track.slices[i];
    if (start > shown.end) break;
    const left = Math.max(pixelOf(start), LABEL_WIDTH);
    const width = Math.min(pixelOf(start + duration), canvas.clientWidth) - left;
    if (left + width < drawnTo) continue;
    drawnTo = left + Math.max(width, 1);
    pen.fillStyle = fills[look];
    pen.fillRect(left, track.top, Math.max(width > 4 ? width - 1 : width, 1), ROW_HEIGHT - 2);
    if (width < 30) continue;
    pen.fillStyle = ink;
    const { name } = timeline.looks[look], room = Math.floor((width - 6) / LETTER_WIDTH);
    pen.fillText(name.length > room ? name.slice(0, room - 1) + "…" : name, left + 3, track.top + 12, width - 6);
  }
}

/**
 * Joins the call under the pointer to what it launched.
 * @param {CanvasRenderingContext2D} pen
 */
function drawArrows(pen) {
  const [call, ...operations] = timeline.slices.filter(slice => slice[4] === shown.call);
  /** @param {Slice} slice @returns {[number, number]} */
  const anchor = slice => [pixelOf(slice[1]), timeline.tracks[slice[0]].top + ROW_HEIGHT / 2];

  if (timeline.tracks[call[0]].kind !== TRACK_CALLS || byId("queues").checked) return;
  pen.rect(LABEL_WIDTH, 0, canvas.clientWidth, canvas.clientHeight);
  pen.clip();
  pen.strokeStyle = colour("ink");
  pen.beginPath();
  for (const operation of operations.slice(0, 50)) {
    pen.moveTo(...anchor(call));
    pen.lineTo(...anchor(operation));
  }
  pen.stroke();
}

function drawTimeline() {
  const hidden = byId("queues").checked ? TRACK_STREAM : TRACK_QUEUE;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const fills = timeline.looks.map(look => colour(byId("search").value && matches(look.name) ? "match" : look.category));

  // The GPU's tracks come before the threads, of which there can be a screenful.
  shown.tracks = timeline.tracks.filter(track => track.kind !== hidden).sort((a, b) =>
    (a.rank || 0) - (b.rank || 0) || a.pid - b.pid || a.process - b.process ||
    Number(b.kind > TRACK_CALLS) - Number(a.kind > TRACK_CALLS) || a.device - b.device ||
    a.number - b.number || a.kind - b.kind || a.lane - b.lane).slice(0, 800);
  canvas.style.height = `${AXIS_HEIGHT + shown.tracks.length * ROW_HEIGHT}px`;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  drawAxis(pen);
  shown.tracks.forEach((track, row) => {
    track.top = AXIS_HEIGHT + row * ROW_HEIGHT;
    drawTrack(pen, track, fills);
  });
  if (shown.call) drawArrows(pen);
  byId("visible").textContent = `${asTime(shown.end - shown.start)} shown`;
}

/** @param {number} start @param {number} length */
function showSpan(start, length) {
  length = Math.min(Math.max(length, 1000), extent.end - extent.start + 1);
  shown.start = Math.max(extent.start, Math.min(start, extent.end - length));
  shown.end = shown.start + length;
  drawTimeline();
}

/** @param {number} start @param {number} length */
function showMoment(start, length) {
  showSpan(start - length, 3 * length);
  canvas.scrollIntoView({ block: "nearest" });
}

/** Starts where the GPU does, past the program's set-up. */
function showWork() {
  const busy = Math.max(extent.start, Math.min(...report.concurrency.map(gpu => gpu.start_ns), extent.end));
  if (timeline.slices.length) showSpan(busy, extent.end - busy || Infinity);
}

/** @param {number} factor @param {number} around */
function zoom(factor, around = (shown.start + shown.end) / 2) {
  showSpan(around - (around - shown.start) * factor, (shown.end - shown.start) * factor);
}

/** @param {MouseEvent} event */
function sliceUnder(event) {
  const track = shown.tracks[Math.floor((event.offsetY - AXIS_HEIGHT) / ROW_HEIGHT)];
  const near = track && track.slices[firstAfter(track.slices, momentOf(event.offsetX - 1))];
  return near && near[1] <= momentOf(event.offsetX + 1) && event.offsetX >= LABEL_WIDTH ? near : undefined;
}

/** @param {MouseEvent} event */
function point(event) {
  const slice = sliceUnder(event);

  if (slice) {
    const { name, details } = timeline.looks[slice[3]];
    byId("pointed").textContent = [`${asTime(slice[2])}: ${name}`, ...details.map(pair => pair.join(" "))].join("; ");
  }
  if (shown.call === (slice ? slice[4] : 0)) return;
  shown.call = slice ? slice[4] : 0;
  drawTimeline();
}

function followPointer() {
  let pressedAt = 0;

  canvas.onwheel = event => {
    if (event.offsetX < LABEL_WIDTH) return;
    event.preventDefault();
    zoom(Math.exp(Math.sign(event.deltaY) / 4), momentOf(event.offsetX));
  };
  canvas.onmousemove = event =>
    (event.buttons ? showSpan(shown.start - event.movementX * nsPerPixel(), shown.end - shown.start) : point(event));
  canvas.onmousedown = event => { pressedAt = event.offsetX; };
  canvas.onclick = event => {
    const slice = Math.abs(event.offsetX - pressedAt) <= LONGEST_CLICK && sliceUnder(event);
    const kernel = slice ? timeline.looks[slice[3]].kernel : undefined;
    if (kernel !== undefined) showInside(timeline.kernels[kernel]);
  };
}

/** Returns the function that redraws it. @param {typeof timeline} slices */
function startTimeline(slices) {
  timeline = slices;
  canvas = /** @type {HTMLCanvasElement} */ (document.getElementById("canvas"));
  if (!timeline.slices.length) return () => undefined;
  for (const track of timeline.tracks) track.slices = [];
  for (const slice of timeline.slices) {
    timeline.tracks[slice[0]].slices.push(slice);
    extent.start = Math.min(extent.start, slice[1]);
    extent.end = Math.max(extent.end, slice[1] + slice[2]);
  }
  byId("closer").onclick = () => zoom(1 / 2);
  byId("farther").onclick = () => zoom(2);
  byId("all").onclick = () => showSpan(extent.start, Infinity);
  byId("queues").onchange = drawTimeline;
  byId("timeline").hidden = false;
  byId("cut").hidden = !timeline.is_cut;
  for (const category of new Set(timeline.looks.map(look => look.category).sort())) {
    add(byId("categories"), "span", category).style.background = `var(--${category})`;
  }
  followPointer();
  showWork();
  return drawTimeline;
}
