// Builds a flame graph's tree from paths. A frame's children are only worked out when they are needed.
/* global entryOf, isPlaceFound, keyOf, pathsInScope, placesFound, processTitle, remembered, report, scope */
/* global searchText, stacks, sumOf */
/* exported flameRoot, frameKey, frameWithKey */
"use strict";

/**
 * A strand is the paths that look the same. Its frames are `head`, for its group and process, and
 * then `frames`.
 * @typedef {{value: number, stack: number, head: Place[], frames: Place[]}} Strand
 * @typedef {{place: Place, value: number, strands: Strand[], depth: number, isInverted: boolean,
 *     parent?: Frame, children?: Frame[]}} Frame
 * @typedef {{native: boolean, merged: boolean, inverted: boolean, onlyFound: boolean}} FlameSettings
 */

const NOT_FOUND = 0,
  FOUND_HIDDEN = 1,
  FOUND_SHOWN = 2;

/**
 * For each stack, whether its innermost frame is shown. Where native frames are hidden, a backward
 * kernel keeps its outermost autograd node.
 * @param {boolean} native
 */
const shownStacks = native =>
  remembered("shown stacks", [native], () => {
    const { places, place_of: placeOf, to_parent: toParent } = stacks;
    const isPlain = places.map(place => native || place.kind !== "native");
    const isAutograd = places.map(place => /Backward\w*::apply/.test(place.name));
    const isShown = new Uint8Array(placeOf.length),
      hasAutograd = new Uint8Array(placeOf.length);

    for (let stack = 1; stack < placeOf.length; stack++) {
      const isInside = hasAutograd[stack - toParent[stack]],
        place = placeOf[stack];

      hasAutograd[stack] = Number(isInside || isAutograd[place]);
      isShown[stack] = Number(isPlain[place] || (isAutograd[place] && !isInside));
    }
    return isShown;
  });

/**
 * Returns the function that says whether the search finds a strand, and where.
 * @param {boolean} native
 */
const strandFinder = native =>
  remembered("stacks found", [native, searchText()], () => {
    const { place_of: placeOf, to_parent: toParent } = stacks;
    const isShown = shownStacks(native),
      isFound = placesFound(),
      found = new Uint8Array(placeOf.length);
    /** @type {Map<Place[], boolean>} */
    const heads = new Map();

    for (let stack = 1; stack < placeOf.length; stack++) {
      const own = isFound[placeOf[stack]] ? (isShown[stack] ? FOUND_SHOWN : FOUND_HIDDEN) : NOT_FOUND;
      found[stack] = Math.max(own, found[stack - toParent[stack]]);
    }
    return (/** @type {Strand} */ { head, stack }) =>
      entryOf(heads, head, () => head.some(place => isPlaceFound(place))) ? FOUND_SHOWN : found[stack];
  });

/**
 * The outermost comes first.
 * @param {number} stack @param {Uint8Array} isShown
 */
function framesOf(stack, isShown) {
  const frames = [];

  for (; stack; stack -= stacks.to_parent[stack]) {
    if (isShown[stack]) frames.push(stacks.places[stacks.place_of[stack]]);
  }
  return frames.reverse();
}

/** @param {string} name @returns {Place} */
const processPlace = name => ({ kind: "process", name, file: "", line: 0 });

/**
 * Each process's outermost frames, by its number. Merged processes share theirs.
 * @param {boolean} merged
 */
function headsOfProcesses(merged) {
  const remarks = (report.simulated ? " (simulated)" : "") + (report.weighted ? "" : " (unweighted)");
  /** @type {Map<string, Place>} */
  const groups = new Map();
  /** @type {Map<string, Place[]>} */
  const heads = new Map();

  return new Map(
    scope().processes.map(process => {
      const { group = "" } = process;
      const name = `${process.name}, ${merged ? "processes merged" : processTitle(process)}${remarks}`;
      const outer = group ? [entryOf(groups, group, () => processPlace(group))] : [];

      return [process.process, entryOf(heads, `${group}\n${name}`, () => [...outer, processPlace(name)])];
    }),
  );
}

/** @param {"gpu" | "idle" | "memory"} kind @param {FlameSettings} settings */
const strandsOf = (kind, { native, merged }) =>
  remembered("strands", [kind, scope().key, native, merged], () => {
    const heads = headsOfProcesses(merged),
      isShown = shownStacks(native),
      unknown = [processPlace("an unknown process")];
    /** @type {Map<Place[], Map<number, Strand>>} */
    const byHead = new Map();
    /** @type {Map<number, Place[]>} */
    const frames = new Map();

    for (const [process, stack, value] of pathsInScope(kind)) {
      const head = heads.get(process) || unknown;
      if (!(value > 0)) continue;
      entryOf(
        entryOf(byHead, head, () => new Map()),
        stack,
        () => ({ value: 0, stack, head, frames: entryOf(frames, stack, () => framesOf(stack, isShown)) }),
      ).value += value;
    }
    return [...byHead.values()].flatMap(strands => [...strands.values()]);
  });

/** @param {"gpu" | "idle" | "memory"} kind @param {FlameSettings} settings @returns {Frame} */
function flameRoot(kind, settings) {
  const sieve = settings.onlyFound ? searchText() : "";

  return remembered("flame", [kind, scope().key, settings, sieve], () => {
    const all = strandsOf(kind, settings),
      strands = sieve ? all.filter(strandFinder(settings.native)) : all;
    const place = { ...processPlace(sieve ? "all that match" : "all"), kind: "root" };

    return {
      place,
      value: sumOf(strands, strand => strand.value),
      strands,
      depth: 0,
      isInverted: settings.inverted,
    };
  });
}

/**
 * The widest comes first.
 * @param {Frame} parent
 */
function childrenOf(parent) {
  if (parent.children) return parent.children;
  const { depth, isInverted } = parent;
  /** @type {Map<Place, Frame>} */
  const children = new Map();

  for (const strand of parent.strands) {
    const { head, frames } = strand,
      length = head.length + frames.length;
    if (depth >= length) continue;
    const index = isInverted ? length - 1 - depth : depth;
    const place = index < head.length ? head[index] : frames[index - head.length];
    let child = children.get(place);

    if (!child)
      children.set(place, (child = { place, value: 0, strands: [], depth: depth + 1, isInverted, parent }));
    child.value += strand.value;
    child.strands.push(strand);
  }
  parent.children = [...children.values()].sort((a, b) => b.value - a.value);
  return parent.children;
}

/** @param {Place} place */
const placeKey = ({ kind, name, file, line }) => keyOf(`${kind} ${name} ${file} ${line}`);

/**
 * What stands for a frame in the address: its own key after those of its ancestors.
 * @param {Frame} frame
 */
function frameKey(frame) {
  const keys = [];

  for (; frame.parent; frame = frame.parent) keys.unshift(placeKey(frame.place));
  return keys.join(".");
}

/**
 * The frame with this key, or as near to it as this tree goes. An only process stands in for another,
 * so that a zoom outlasts narrowing the page.
 * @param {Frame} root @param {string} text
 */
function frameWithKey(root, text) {
  let frame = root;

  for (const key of text.split(".").filter(Boolean)) {
    const children = childrenOf(frame),
      isAlone = children.length === 1 && children[0].place.kind === "process";
    const child = isAlone ? children[0] : children.find(each => placeKey(each.place) === key);
    if (!child) break;
    frame = child;
  }
  return frame;
}
