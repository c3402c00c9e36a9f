// Holds the data that the report carries, and what has been worked out from it.
/* global isOn */
/* exported asSource, entryOf, keyOf, labelOf, readData, remembered, report, timeline, totals */
"use strict";

/**
 * The JSON report; docs/commands.md lists its fields.
 * @typedef {{process: number, pid: number, rank: number | null}} Owner
 * @typedef {{file: string, line: number, function: string} | null} Source
 * @typedef {{recording: string, simulated: boolean, weighted: boolean, at_least: boolean,
 *     gpu_ns: number, gpu_ns_high: number, whole_gpu_ns: number, duration_ns: number,
 *     launches: number, samples: number, timed_by: string | null, notes: string[],
 *     lost: Record<string, number>, processes: Process[], kernels: Kernel[], graphs: Graph[],
 *     findings: Finding[], unexplained: (Owner & {evidence: string})[], gpus: Gpu[],
 *     memory: Memory[], pauses: Pause[], jobs: Job[], collectives: Collective[],
 *     concurrency: Concurrency[]}} Report
 */

/**
 * From page_stacks.c. A stack is a node of a tree, in which node 0 is the empty stack, a node's
 * parent is `to_parent` nodes before it, and its innermost frame is `places[place_of[node]]`.
 * A path is a process, a stack, its time or bytes, its launches, how many of those were timed, and
 * the one of `lines` that a user would look at.
 * @typedef {{kind: string, name: string, short_name?: string, file: string, line: number}} Place
 * @typedef {[number, number, number, number, number, number]} Path
 * @typedef {{full_names: boolean, gpu: Path[], idle: Path[], memory: Path[], to_parent: number[],
 *     place_of: number[], places: Place[], lines: Place[]}} Stacks
 */

/**
 * From page_totals.c. A row is one of `names`, and then a module's forward and backward time, or
 * else the time and launches.
 * @typedef {"modules" | "operators" | "ranges"} TotalKind
 * @typedef {{processes: ({process: number} & Record<TotalKind, number[][]>)[], names: string[]}} Totals
 */

/** @type {Report} */
let report;
/** @type {Stacks} */
let stacks;
/** @type {Totals} */
let totals;
/** @type {Timeline} */
let timeline;
/** @type {Map<string, {inputs: string, value: any}>} */
const workedOut = new Map();

/** @param {Document} source */
function readData(source) {
  [report, stacks, totals, timeline] = ["report", "stacks", "totals", "slices"].map(id =>
    JSON.parse(/** @type {Element} */ (source.getElementById(id)).textContent || ""),
  );
  workedOut.clear();
}

/**
 * Calls `make` only if the data or the inputs have changed since the last call with this name.
 * @template Value
 * @param {string} name @param {unknown[]} inputs @param {() => Value} make @returns {Value}
 */
function remembered(name, inputs, make) {
  const known = workedOut.get(name),
    text = JSON.stringify(inputs);
  if (known && known.inputs === text) return known.value;
  const value = make();

  workedOut.set(name, { inputs: text, value });
  return value;
}

/**
 * A short hash that stands for a name in the address. Unlike an index, it outlasts new data.
 * @param {string} text
 */
function keyOf(text) {
  let low = 0x811c9dc5,
    high = 0;

  for (let i = 0; i < text.length; i++) {
    low = Math.imul(low ^ text.charCodeAt(i), 0x01000193);
    high = Math.imul(high ^ low ^ (high >>> 15), 0x5bd1e995);
  }
  return ((high >>> 23) * 2 ** 32 + (low >>> 0)).toString(36);
}

/**
 * @template Key, Value
 * @param {Map<Key, Value>} map @param {Key} key @param {() => Value} make for a key that is new
 */
function entryOf(map, key, make) {
  let value = map.get(key);

  if (value === undefined) map.set(key, (value = make()));
  return value;
}

/** @param {{name: string, short_name?: string}} named */
const nameOf = ({ name, short_name }) => (isOn("whole", stacks.full_names) ? name : short_name || name);

/** @param {string} path */
const baseName = path => path.slice(path.lastIndexOf("/") + 1);

/**
 * "step (train.py:7)".
 * @param {Place} place
 */
const labelOf = (place, name = nameOf(place)) =>
  place.line ? `${name} (${baseName(place.file)}:${place.line})` : name;

/** @param {Source} source */
const asSource = source => (source ? `${baseName(source.file)}:${source.line}` : "");
