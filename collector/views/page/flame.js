// The views of GPU time, idle time and memory as flame graphs, with their settings and search results.
/* global FOUND_SHOWN, add, addButton, addLegend, addLink, addNote, addSection, addStyled, addSwitch, addText */
/* global address, asPercent, asTime, childrenOf, describeGpuWhole, drawFlameGraph, flameRoot, frameKey */
/* global frameWithKey, isOn, isPlaceFound, kernelChoice, labelOf, nameOf, pathsInScope, remembered */
/* global sayNone, scope, searchText, stacks, strandFinder, sumOf, wholeGpuNs */
/* exported drawGpuTime, drawIdleTime */
"use strict";

/**
 * @typedef {{kind: "gpu" | "idle" | "memory", whole: number, wholeText: string,
 *     format: (value: number) => string, upward: string}} FlameSpec
 */

const MOST_PROCESSES_APART = 16;
const FRAME_KINDS = {
  process: "process",
  range: "range",
  python: "Python",
  module: "module",
  native: "native",
  graph: "graph",
  kernel: "kernel",
};

const usuallyNative = () =>
  remembered("native", [], () => !stacks.places.some(place => place.kind === "python"));
const usuallyMerged = () => scope().processes.length > MOST_PROCESSES_APART;

/** @returns {FlameSettings} */
const flameSettings = () => ({
  native: isOn("native", usuallyNative()),
  merged: scope().processes.length > 1 && isOn("merged", usuallyMerged()),
  inverted: isOn("inverted"),
  onlyFound: isOn("matching"),
});

/** A frame's key only has a meaning in one arrangement of the tree. */
const NO_ZOOM = Object.fromEntries(
  ["gpu", "idle", "memory"].flatMap(kind => [
    [`${kind}-zoom`, null],
    [`${kind}-frame`, null],
  ]),
);

/**
 * How much of a frame the search finds, by NOT_FOUND and the like.
 * @param {Frame} frame
 */
function foundIn(frame) {
  const find = strandFinder(flameSettings().native),
    sums = [0, 0, 0];

  for (const strand of frame.strands) sums[find(strand)] += strand.value;
  return sums;
}

/** @param {Element} parent @param {FlameSpec} spec @param {Frame} root @param {Frame} zoomed */
function drawMatches(parent, { format, whole, wholeText }, root, zoomed) {
  const status = Object.assign(add(parent, "p"), { id: "matches" });

  status.setAttribute("role", "status");
  if (!searchText()) return;
  const [, hidden, shown] = foundIn(root);
  addText(
    status,
    shown
      ? `Matches have ${format(shown)}: ${asPercent(shown, whole)} of ${wholeText}. `
      : `No frame ${hidden ? "that is shown " : ""}matches “${searchText()}”. `,
  );
  if (shown && zoomed !== root) {
    const inside = foundIn(zoomed)[FOUND_SHOWN];
    addText(
      status,
      `Within the zoom they have ${format(inside)}: ` +
        `${asPercent(inside, zoomed.value)} of its ${format(zoomed.value)}. `,
    );
  }
  if (hidden) {
    addText(
      status,
      `Hidden native frames match in ${shown ? "a further " : ""}${format(hidden)}: ` +
        `${asPercent(hidden, whole)} of ${wholeText}. `,
    );
    addLink(status, "Show native frames", { native: "on", ...NO_ZOOM });
  }
}

/** @param {Element} parent @param {FlameSpec} spec @param {Frame} zoomed */
function drawFlameTools(parent, { kind, upward }, zoomed) {
  const tools = addStyled(parent, "div", "tools");

  addSwitch(tools, "inverted", upward, { also: NO_ZOOM });
  addSwitch(tools, "native", "Native frames", { usual: usuallyNative(), also: NO_ZOOM });
  if (scope().processes.length > 1)
    addSwitch(tools, "merged", "Merge processes", { usual: usuallyMerged(), also: NO_ZOOM });
  addSwitch(tools, "matching", "Only stacks that match");
  addButton(tools, "reset", "Reset zoom", () => address.set({ [`${kind}-zoom`]: null })).setAttribute(
    "aria-disabled",
    `${!zoomed.parent}`,
  );
  return tools;
}

/** @param {FlameSpec} spec @param {Frame} root @param {Frame} zoomed @returns {FlameTree<Frame>} */
const flameTree = ({ kind, format, whole, wholeText }, root, zoomed) => ({
  zoomed,
  prefix: `${kind}-`,
  childrenOf,
  keyOf: frameKey,
  withKey: key => frameWithKey(root, key),
  labelOf: ({ place }) => labelOf(place),
  colourOf: ({ place }) => place.kind,
  isFound: ({ place }) => Boolean(searchText()) && isPlaceFound(place),
  nameOf: ({ place }) => nameOf(place) + (place.file ? `, in ${place.file}${place.line ? ":" + place.line : ""}` : ""),
  measure(frames) {
    const value = sumOf(frames, frame => frame.value);
    return `${format(value)}, ${asPercent(value, whole)} of ${wholeText}`;
  },
  onEnter: ({ place }) => (place.kind === "kernel" ? kernelChoice(place.name) : {}),
});

/** @param {Element} parent @param {FlameSpec} spec @returns {Updater | undefined} */
function drawFlame(parent, spec) {
  const root = flameRoot(spec.kind, flameSettings()),
    zoomed = frameWithKey(root, address.get(`${spec.kind}-zoom`));

  const tools = drawFlameTools(parent, spec, zoomed);
  drawMatches(parent, spec, root, zoomed);
  if (!root.value) {
    if (!pathsInScope(spec.kind).length) sayNone(parent, "such stack");
    return undefined;
  }
  const graph = Object.assign(add(parent, "div"), { id: "flame", tabIndex: 0 });
  const details = Object.assign(add(parent, "p"), { id: "frame-details" });
  const { frames, update } = drawFlameGraph(graph, details, flameTree(spec, root, zoomed));
  const kinds = new Set(frames.map(frame => frame.place.kind));

  addLegend(
    tools,
    Object.entries(FRAME_KINDS)
      .filter(([kind]) => kinds.has(kind))
      .map(([colour, name]) => ({ name, colour })),
  );
  return { names: [`${spec.kind}-frame`], update };
}

/** @param {Element} parent */
function drawGpuTime(parent) {
  const section = addSection(parent, "gpu-time", "Where the kernels were launched");

  addNote(section, "Width is GPU time. Click a frame to zoom, or a kernel to look inside it.");
  return drawFlame(section, {
    kind: "gpu",
    whole: wholeGpuNs(),
    wholeText: describeGpuWhole(),
    format: asTime,
    upward: "From the kernel upward",
  });
}

/** @param {Element} parent */
function drawIdleTime(parent) {
  const section = addSection(parent, "idle-time", "What the host did while the GPU was idle");
  const whole = sumOf(pathsInScope("idle"), path => path[2]);

  addNote(section, "Width is idle time. Click a frame to zoom.");
  return drawFlame(section, {
    kind: "idle",
    whole,
    wholeText: `the ${asTime(whole)} of idle time with a stack in ${scope().title}`,
    format: asTime,
    upward: "From the innermost frame upward",
  });
}
