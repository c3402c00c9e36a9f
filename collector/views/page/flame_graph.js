// Draws a tree of frames as a flame graph that the mouse and the keyboard can walk and zoom. Only the
// frames that are wide enough to see are asked for, so a tree of any size is drawn quickly.
/* global add, address, asCount, counted, handleKey, sumOf, visible */
/* exported drawFlameGraph */
"use strict";

/** @template F @typedef {{value: number, depth: number, parent?: F}} FlameFrame */

/**
 * A box is a frame, or with `rest`, those of its children that are too narrow to draw.
 * @template F @typedef {{frame: F, left: number, value: number, rest?: F[]}} FlameBox
 */

/**
 * What a page tells the graph about its frames.
 * @template F
 * @typedef {object} FlameTree
 * @property {F} zoomed the frame that fills the width
 * @property {string} prefix of the names `zoom` and `frame` (the chosen one) in the address
 * @property {(frame: F) => F[]} childrenOf widest first, and the same objects at every call
 * @property {(frame: F) => string} keyOf what stands for a frame in the address
 * @property {(key: string) => F} withKey
 * @property {(frame: F) => string} labelOf
 * @property {(frame: F) => string} colourOf the name of a CSS variable
 * @property {(frame: F) => boolean} isFound by the search
 * @property {(frame: F) => string} nameOf in full
 * @property {(frames: F[]) => string} measure their time or size together, in words
 * @property {(frame: F) => Changes} [onEnter] what else changes in the address with a zoom to it
 */

const FRAME_HEIGHT = 20,
  NARROWEST_FRAME = 3,
  NARROWEST_LABEL = 24; // pixels
const MOST_FRAMES = 4000;

/**
 * The boxes from the zoomed frame down, row by row.
 * @template {FlameFrame<F>} F @param {FlameTree<F>} tree @param {number} least value to draw
 */
function layOutFlame({ zoomed, childrenOf }, least) {
  /** @type {FlameBox<F>[]} */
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
 * @template {FlameFrame<F>} F @param {FlameTree<F>} tree @param {number} width
 */
function flameBoxes(tree, width) {
  for (let pixels = NARROWEST_FRAME; ; pixels *= 1.5) {
    const boxes = layOutFlame(tree, (tree.zoomed.value * pixels) / width);
    if (boxes.length <= MOST_FRAMES || pixels > width) return boxes;
  }
}

/**
 * Returns each box by its element.
 * @template {FlameFrame<F>} F @param {HTMLElement} graph @param {FlameTree<F>} tree
 */
function drawBoxes(graph, tree) {
  const { zoomed } = tree,
    width = graph.clientWidth,
    boxes = flameBoxes(tree, width);
  let rows = 0;

  for (let frame = zoomed.parent; frame; frame = frame.parent)
    boxes.unshift({ frame, left: 0, value: frame.value });
  const drawn = new Map(
    boxes.map((box, index) => {
      const { frame, left, value, rest } = box,
        row = frame.depth + (rest ? 1 : 0),
        share = Math.min(value / zoomed.value, 1);
      const label = rest ? `${asCount(rest.length)} more` : tree.labelOf(frame);
      const element = add(graph, "div", share * width >= NARROWEST_LABEL ? label : "");
      const isFound = (rest || [frame]).some(each => each.parent && tree.isFound(each));

      element.id = `frame-${index}`;
      element.className = (rest ? "rest" : "") + (isFound ? " found" : "") + (row < zoomed.depth ? " above" : "");
      element.style.cssText =
        `top: ${row * FRAME_HEIGHT}px; left: ${(100 * left) / zoomed.value}%; width: ${100 * share}%; ` +
        `--fill: var(--${tree.colourOf(frame)})`;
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

/** @template {FlameFrame<F>} F @param {FlameTree<F>} tree @param {F} frame */
function enterFrame({ prefix, keyOf, onEnter }, frame) {
  const key = keyOf(frame);

  address.set({ [`${prefix}zoom`]: key, [`${prefix}frame`]: key, ...(onEnter && onEnter(frame)) });
}

/**
 * @template {FlameFrame<F>} F @param {FlameTree<F>} tree
 * @param {F[]} frames those that are drawn, row by row @param {F} chosen
 */
function flameKeys(tree, frames, chosen) {
  const { prefix, keyOf } = tree,
    row = frames.filter(frame => frame.depth === chosen.depth),
    at = row.indexOf(chosen);
  /** @param {F | undefined} frame */
  const choose = frame => () => frame && address.set({ [`${prefix}frame`]: keyOf(frame) }, "frame");
  /** @param {F | undefined} frame */
  const zoomTo = frame => () => address.set({ [`${prefix}zoom`]: frame ? keyOf(frame) : null });

  return {
    ArrowUp: choose(chosen.parent),
    ArrowDown: choose(frames.find(frame => frame.parent === chosen)),
    ArrowLeft: choose(row[at - 1]),
    ArrowRight: choose(row[at + 1]),
    Home: choose(row[0]),
    End: choose(row[row.length - 1]),
    Enter: () => enterFrame(tree, chosen),
    Backspace: zoomTo(tree.zoomed.parent),
    0: zoomTo(undefined),
  };
}

/**
 * Fills `graph`, which must be empty, and describes the chosen frame in `details`. Returns the frames
 * that are drawn, and the function to call when the address has chosen another.
 * @template {FlameFrame<F>} F @param {HTMLElement} graph @param {HTMLElement} details @param {FlameTree<F>} tree
 */
function drawFlameGraph(graph, details, tree) {
  const drawn = drawBoxes(graph, tree);
  const elements = new Map(
    [...drawn].filter(([, box]) => !box.rest).map(([element, box]) => [box.frame, element]),
  );
  const frames = [...elements.keys()];
  /** @param {Event} event */
  const boxUnder = event => drawn.get(/** @type {HTMLElement} */ (event.target));
  let chosen = tree.zoomed;

  /** @param {{frame: F, rest?: F[]}} box */
  function describe({ frame, rest } = { frame: chosen }) {
    const what = rest ? `${counted(rest.length, "frame")} too narrow to draw. Zoom in to see them.` : tree.nameOf(frame);

    details.textContent = visible(`${tree.measure(rest || [frame])}: ${what}`);
  }

  function update() {
    const wanted = tree.withKey(address.get(`${tree.prefix}frame`));

    chosen = elements.has(wanted) ? wanted : tree.zoomed;
    for (const old of graph.querySelectorAll("[aria-selected]")) old.removeAttribute("aria-selected");
    const element = /** @type {HTMLElement} */ (elements.get(chosen));
    element.setAttribute("aria-selected", "true");
    graph.setAttribute("aria-activedescendant", element.id);
    if (document.activeElement === graph) element.scrollIntoView({ block: "nearest" });
    describe();
  }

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
    if (box) enterFrame(tree, box.frame);
  };
  graph.onkeydown = event => handleKey(event, flameKeys(tree, frames, chosen));
  update();
  return { frames, update };
}
