// Draws the flame graphs of GPU time, idle time and memory, and lets one zoom, search and walk them.
/* global FOUND_SHOWN, add, addButton, addLegend, addLink, addNote, addSection, addStyled, addSwitch, addText */
/* global address, asCount, asPercent, asTime, childrenOf, counted, describeGpuWhole, flameRoot, frameKey */
/* global frameWithKey, handleKey, isOn, isPlaceFound, kernelChoice, labelOf, nameOf, pathsInScope, remembered */
/* global sayNone, scope, searchText, stacks, strandFinder, sumOf, visible, wholeGpuNs */
/* exported drawGpuTime, drawIdleTime */
"use strict";

/**
 * A box is a frame, or with `rest`, those of its children that are too narrow to draw.
 * @typedef {{frame: Frame, left: number, value: number, rest?: Frame[]}} FlameBox
 * @typedef {{kind: "gpu" | "idle" | "memory", whole: number, wholeText: string,
 *     format: (value: number) => string, upward: string}} FlameSpec
 */

const FRAME_HEIGHT = 20,
  NARROWEST_FRAME = 3,
  NARROWEST_LABEL = 24; // pixels
const MOST_FRAMES = 4000,
  MOST_PROCESSES_APART = 16;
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
 * The boxes from the zoomed frame down, row by row.
 * @param {Frame} zoomed @param {number} least value to draw
 */
function layOutFlame(zoomed, least) {
  /** @type {FlameBox[]} */
  const boxes = [{ frame: zoomed, left: 0, value: zoomed.value }];

  for (const { frame, left, rest } of boxes) {
    if (boxes.length > MOST_FRAMES) break;
    if (rest) continue;
    const children = childrenOf(frame),
      narrow = children.filter(child => child.value < least);
    const narrowValue = sumOf(narrow, child => child.value);
    let next = left;

    for (const child of children.slice(0, children.length - narrow.length)) {
      boxes.push({ frame: child, left: next, value: child.value });
      next += child.value;
    }
    if (narrowValue >= least / 2) boxes.push({ frame, left: next, value: narrowValue, rest: narrow });
  }
  return boxes;
}

/**
 * Leaves out ever wider frames until few enough are left.
 * @param {Frame} zoomed @param {number} width
 */
function flameBoxes(zoomed, width) {
  for (let pixels = NARROWEST_FRAME; ; pixels *= 1.5) {
    const boxes = layOutFlame(zoomed, (zoomed.value * pixels) / width);
    if (boxes.length <= MOST_FRAMES || pixels > width) return boxes;
  }
}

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

/** @param {FlameBox} box @param {FlameSpec} spec */
function describeBox({ frame: { place }, value, rest }, { format, whole, wholeText }) {
  const where = place.file ? `, in ${place.file}${place.line ? ":" + place.line : ""}` : "";
  const what = rest
    ? `${counted(rest.length, "frame")} too narrow to draw. Zoom in, or search and show only the stacks that match.`
    : nameOf(place) + where;

  return visible(`${format(value)}, ${asPercent(value, whole)} of ${wholeText}: ${what}`);
}

/** @param {FlameBox} box */
function isBoxFound({ frame, rest }) {
  if (!searchText()) return false;
  if (rest) return rest.some(child => isPlaceFound(child.place));
  return Boolean(frame.parent) && isPlaceFound(frame.place);
}

/**
 * Returns each box by its element.
 * @param {HTMLElement} graph @param {Frame} zoomed
 */
function drawBoxes(graph, zoomed) {
  const width = graph.clientWidth,
    boxes = flameBoxes(zoomed, width);
  let rows = 0;

  for (let frame = zoomed.parent; frame; frame = frame.parent)
    boxes.unshift({ frame, left: 0, value: frame.value });
  const drawn = new Map(
    boxes.map((box, index) => {
      const { frame, left, value, rest } = box,
        row = frame.depth + (rest ? 1 : 0),
        share = Math.min(value / zoomed.value, 1);
      const label = rest ? `${asCount(rest.length)} more` : labelOf(frame.place);
      const element = add(graph, "div", share * width >= NARROWEST_LABEL ? label : "");

      element.id = `frame-${index}`;
      element.className =
        (rest ? "rest" : "") + (isBoxFound(box) ? " found" : "") + (row < zoomed.depth ? " above" : "");
      element.style.cssText =
        `top: ${row * FRAME_HEIGHT}px; left: ${(100 * left) / zoomed.value}%; width: ${100 * share}%; ` +
        `--fill: var(--${frame.place.kind})`;
      element.setAttribute("role", "treeitem");
      element.setAttribute("aria-level", `${row + 1}`);
      element.setAttribute("aria-label", visible(label));
      rows = Math.max(rows, row + 1);
      return [element, box];
    }),
  );
  graph.style.height = `${rows * FRAME_HEIGHT}px`;
  return drawn;
}

/**
 * Zooms to a frame. A kernel's panel opens as well.
 * @param {FlameSpec} spec @param {Frame} frame
 */
function enterFrame({ kind }, frame) {
  const key = frameKey(frame),
    { place } = frame;

  address.set({
    [`${kind}-zoom`]: key,
    [`${kind}-frame`]: key,
    ...(place.kind === "kernel" ? kernelChoice(place.name) : {}),
  });
}

/**
 * @param {FlameSpec} spec @param {Frame[]} frames those that are drawn, row by row
 * @param {Frame} chosen @param {Frame} zoomed
 */
function flameKeys(spec, frames, chosen, zoomed) {
  const row = frames.filter(frame => frame.depth === chosen.depth),
    at = row.indexOf(chosen);
  /** @param {Frame | undefined} frame */
  const choose = frame => () => frame && address.set({ [`${spec.kind}-frame`]: frameKey(frame) }, "frame");
  /** @param {Frame | undefined} frame */
  const zoomTo = frame => () => address.set({ [`${spec.kind}-zoom`]: frame ? frameKey(frame) : null });

  return {
    ArrowUp: choose(chosen.parent),
    ArrowDown: choose(frames.find(frame => frame.parent === chosen)),
    ArrowLeft: choose(row[at - 1]),
    ArrowRight: choose(row[at + 1]),
    Home: choose(row[0]),
    End: choose(row[row.length - 1]),
    Enter: () => enterFrame(spec, chosen),
    Backspace: zoomTo(zoomed.parent),
    0: zoomTo(undefined),
  };
}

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
  const drawn = drawBoxes(graph, zoomed);
  const elements = new Map(
    [...drawn].filter(([, box]) => !box.rest).map(([element, box]) => [box.frame, element]),
  );
  const kinds = new Set([...elements.keys()].map(frame => frame.place.kind));
  /** @param {Event} event */
  const boxUnder = event => drawn.get(/** @type {HTMLElement} */ (event.target));
  let chosen = zoomed;
  const describe = (box = { frame: chosen, left: 0, value: chosen.value }) => {
    details.textContent = describeBox(box, spec);
  };

  function update() {
    const wanted = frameWithKey(root, address.get(`${spec.kind}-frame`));

    chosen = elements.has(wanted) ? wanted : zoomed;
    for (const old of graph.querySelectorAll("[aria-selected]")) old.removeAttribute("aria-selected");
    const element = /** @type {HTMLElement} */ (elements.get(chosen));
    element.setAttribute("aria-selected", "true");
    graph.setAttribute("aria-activedescendant", element.id);
    if (document.activeElement === graph) element.scrollIntoView({ block: "nearest" });
    describe();
  }

  addLegend(
    tools,
    Object.entries(FRAME_KINDS)
      .filter(([kind]) => kinds.has(kind))
      .map(([colour, name]) => ({ name, colour })),
  );
  graph.setAttribute("role", "tree");
  graph.setAttribute(
    "aria-label",
    "Flame graph. The arrow keys choose a frame, Enter zooms to it, and Backspace zooms out.",
  );
  graph.setAttribute("aria-describedby", details.id);
  graph.onmouseover = event => describe(boxUnder(event));
  graph.onmouseleave = () => describe();
  graph.onclick = event => {
    const box = boxUnder(event);
    if (box) enterFrame(spec, box.frame);
  };
  graph.onkeydown = event => handleKey(event, flameKeys(spec, [...elements.keys()], chosen, zoomed));
  update();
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
