// The diff's data, how its names and figures are worded, and what a search matches.
/* global byId, visible, asTime, asPercent, searchText, testOfNames */
/* exported diffData, frameLabel, searchMatcher, asChange, asSignedTime, asPlusMinus */
"use strict";

/**
 * What views/diff_html.c writes. Times are nanoseconds.
 * @typedef {[value: number, margin: number]} Interval
 * @typedef {{kind: string, name: string, short_name: string, file: string}} DiffFrame
 * @typedef {{word: string, before: Interval, after: Interval}} Figures
 * @typedef {Figures & {frame: number, impact: number, launches_before: number,
 *     launches_after: number}} KernelChange
 * @typedef {"total" | "mean" | "step"} Measure
 * @typedef {{text: string, of?: undefined} | (Figures & {text: string, of: Measure})} Verdict
 * @typedef {{title: string, simulated: boolean, total: string, notes: string[]}} DiffSide
 */

/**
 * The comparison of all processes, which comes first, or of those with one value of a label. Each
 * path is its time before and after, and then its frames.
 * @typedef {{label: string, value: string, measure: Measure, verdicts: Verdict[], counts: string,
 *     sides: DiffSide[], kernels: KernelChange[], paths: number[][]}} DiffPart
 */

/** @type {{full_names: boolean, parts: DiffPart[], too_many: string | null, frames: DiffFrame[]}} */
const diffData = JSON.parse(byId("diff").textContent || "");

/** @param {DiffFrame} frame @param {boolean} isWhole */
function frameLabel({ name, short_name, file }, isWhole) {
  return visible((isWhole ? name : short_name) + (file && ` (${file})`));
}

/** Returns whether each frame matches, in its whole or its short name; or null without a search. */
function searchMatcher() {
  const test = testOfNames();
  /** @type {boolean[]} */
  const known = [];
  /** @param {DiffFrame} frame */
  const matches = frame => test(frameLabel(frame, true), frameLabel(frame, false));

  if (!searchText()) return null;
  return (/** @type {number} */ id) => (id in known ? known[id] : (known[id] = matches(diffData.frames[id])));
}

/**
 * As +12.5%, or "" if either is 0.
 * @param {number} before @param {number} after
 */
const asChange = (before, after) => (before && after ? (after >= before ? "+" : "") + asPercent(after - before, before) : "");
/** @param {number} ns */
const asSignedTime = ns => (Math.abs(ns) < 0.5 ? "0" : (ns > 0 ? "+" : "-") + asTime(Math.abs(ns)));
/** @param {Interval} interval */
const asPlusMinus = ([value, margin]) => `± ${asPercent(margin, value)}`;
