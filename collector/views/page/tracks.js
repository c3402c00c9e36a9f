// Unpacks a timeline's tracks, and finds slices in them.
/* global remembered, searchTest, searchText, timeline */
/* exported TRACK_CALLS, TRACK_QUEUE, TRACK_STREAM, foundBefore, lookOf, nearestSlice, spanOfSlice */
"use strict";

/**
 * From timeline_json.c. `packed` has five numbers for each slice, in Base64 VLQ: its start less the
 * previous one's, its duration, its look, its call less the previous one's, and the value of the
 * detail that is null in its look. A call has the same number as what it launched; 0 is none.
 * @typedef {Owner & {kind: number, device: number, number: number, lane: number, name: string,
 *     start_ns: number, end_ns: number, count: number, packed: string, slices?: Slices,
 *     isMinor?: boolean, isFolded?: boolean}} Track
 * @typedef {{name: string, category: string, kernel?: number, details: [string, string | number | null][]}} Look
 * @typedef {{tracks: Track[], looks: Look[], kernels: string[], is_cut: boolean}} Timeline
 */

/**
 * `busyBefore` is the sum of the durations before each slice, and after the last.
 * @typedef {Record<"starts" | "ends" | "looks" | "calls" | "values" | "busyBefore", Float64Array> &
 *     {found?: {search: string, before: Uint32Array}}} Slices
 * @typedef {{track: Track, index: number}} SliceAt
 */

const TRACK_CALLS = 1,
  TRACK_STREAM = 2,
  TRACK_QUEUE = 3;
const DIGIT_VALUES = new Uint8Array(128);
[..."ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"].forEach((digit, value) => {
  DIGIT_VALUES[digit.charCodeAt(0)] = value;
});

/**
 * Returns the function that reads the next number. Times outgrow JavaScript's shifts.
 * @param {string} packed
 */
function numberReader(packed) {
  let at = 0;

  return () => {
    let digit = DIGIT_VALUES[packed.charCodeAt(at++)];
    const sign = digit & 1 ? -1 : 1;
    let number = (digit & 31) >> 1;

    for (let scale = 16; digit & 32; scale *= 32) {
      digit = DIGIT_VALUES[packed.charCodeAt(at++)];
      number += (digit & 31) * scale;
    }
    return sign * number;
  };
}

/** @param {Float64Array} starts @param {Float64Array} ends */
function busySums(starts, ends) {
  const sums = new Float64Array(starts.length + 1);

  starts.forEach((start, i) => {
    sums[i + 1] = sums[i] + ends[i] - start;
  });
  return sums;
}

/**
 * A track is unpacked when it is first needed.
 * @param {Track} track
 */
function slicesOf(track) {
  if (track.slices) return track.slices;
  const next = numberReader(track.packed);
  const [starts, ends, looks, calls, values] = Array.from({ length: 5 }, () => new Float64Array(track.count));

  for (let i = 0, start = 0, call = 0; i < track.count; i++) {
    starts[i] = start += next();
    ends[i] = start + next();
    looks[i] = next();
    calls[i] = call += next();
    values[i] = next();
  }
  track.slices = { starts, ends, looks, calls, values, busyBefore: busySums(starts, ends) };
  return track.slices;
}

/**
 * The index of the first that is this late or later.
 * @param {Float64Array} times @param {number} ns
 */
function firstFrom(times, ns) {
  let low = 0;

  for (let high = times.length; low < high;) {
    const middle = (low + high) >> 1;
    if (times[middle] < ns) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @param {SliceAt} slice @returns {Span} */
const spanOfSlice = ({ track, index }) => ({
  start: slicesOf(track).starts[index],
  end: slicesOf(track).ends[index],
});
/** @param {SliceAt} slice */
const lookOf = ({ track, index }) => timeline.looks[slicesOf(track).looks[index]];

/**
 * The slice that is nearest to a moment, and how far from it.
 * @param {Track} track @param {number} ns
 */
function nearestSlice(track, ns) {
  const { starts, ends } = slicesOf(track),
    next = Math.min(firstFrom(ends, ns), track.count - 1);
  /** @param {number} index */
  const distanceOf = index => Math.max(starts[index] - ns, ns - ends[index], 0);
  const index = next && distanceOf(next - 1) < distanceOf(next) ? next - 1 : next;

  return { track, index, distance: distanceOf(index) };
}

/**
 * How many slices before each, and after the last, the search finds.
 * @param {Track} track
 */
function foundBefore(track) {
  const slices = slicesOf(track),
    search = searchText();
  const isFound = remembered("looks found", [search], () => {
    const test = searchTest();
    return timeline.looks.map(({ name, kernel, details }) =>
      test(
        name,
        kernel === undefined ? "" : timeline.kernels[kernel],
        ...details.filter(([term]) => term === "source").map(([, text]) => `${text}`),
      ),
    );
  });

  if (!slices.found || slices.found.search !== search) {
    const before = new Uint32Array(track.count + 1);
    slices.looks.forEach((look, i) => {
      before[i + 1] = before[i] + Number(isFound[look]);
    });
    slices.found = { search, before };
  }
  return slices.found.before;
}
