// The differential flame graph. The address names a frame by the ids of the frames down to it.
/* global drawFlameGraph, address, byId, add, asTime, asPercent, diffData, frameLabel, searchText */
/* global searchMatcher, asChange, asSignedTime, sumOf */
/* exported startChangeFlame */
"use strict";

/**
 * `value` is the width, and `places` has the frame's index in each of the `paths` that go through it.
 * @typedef {{frame: number, value: number, depth: number, before: number, after: number, paths: number[][],
 *     places: number[], parent?: ChangeNode, children?: ChangeNode[]}} ChangeNode
 */

/** Returns the function that draws a part's flame graph. That returns the graph's `update`, if any. */
function startChangeFlame() {
  const ROOT = -1, FIRST_FRAME = 2;
  const SHADES = [1.05, 1.25, 2]; // times as slow or as fast
  const MEANINGS = {
    total: "Times are of the whole run.",
    mean: "Times are as if each kernel had been launched as often as before; one that only one side timed is left out.",
    step: "Times are of one step.",
  };
  const flame = byId("flame"), details = byId("frame-details");
  let step = 1; // from a frame to its child, along a path

  const widthChoice = byId("diff-width");
  let showsNative = false;
  /** @param {number} id */
  const isShown = id => showsNative || diffData.frames[id].kind !== "native";

  /** @param {number} before @param {number} after */
  function widthOf(before, after) {
    const side = widthChoice.value;
    return side === "before" ? before : side === "after" ? after : before + after;
  }

  /** @param {number} frame @param {ChangeNode} [parent] @returns {ChangeNode} */
  const newNode = (frame, parent) =>
    ({ frame, parent, depth: parent ? parent.depth + 1 : 0, value: 0, before: 0, after: 0, paths: [], places: [] });

  /** @param {ChangeNode} node @param {number[]} path @param {number} place */
  function addPath(node, path, place) {
    node.before += path[0];
    node.after += path[1];
    node.value += widthOf(path[0], path[1]);
    node.paths.push(path);
    node.places.push(place);
  }

  /** @param {number[][]} paths */
  function rootOf(paths) {
    const root = newNode(ROOT);

    showsNative = byId("diff-native").checked;
    step = byId("diff-inverted").checked ? -1 : 1;
    for (const path of paths) addPath(root, path, step > 0 ? FIRST_FRAME - 1 : path.length);
    return root;
  }

  /** @param {ChangeNode} node */
  function childrenOf(node) {
    if (node.children) return node.children;
    /** @type {Map<number, ChangeNode>} */
    const children = new Map();

    node.paths.forEach((path, i) => {
      let place = node.places[i] + step;

      while (place >= FIRST_FRAME && place < path.length && !isShown(path[place])) place += step;
      if (place < FIRST_FRAME || place === path.length) return;
      if (!children.has(path[place])) children.set(path[place], newNode(path[place], node));
      addPath(/** @type {ChangeNode} */ (children.get(path[place])), path, place);
    });
    node.children = [...children.values()].filter(child => child.value).sort((a, b) => b.value - a.value);
    return node.children;
  }

  /** @param {ChangeNode} node @param {boolean} isWhole */
  const labelOf = ({ frame }, isWhole) => (frame === ROOT ? "all" : frameLabel(diffData.frames[frame], isWhole));

  /**
   * A key that this part or width does not have stops at its last frame that is there.
   * @param {ChangeNode} root @param {string} key
   */
  function withKey(root, key) {
    let node = root;

    for (const id of key.split(".").filter(Boolean).map(Number)) {
      const child = childrenOf(node).find(each => each.frame === id);
      if (child) node = child;
      else if (!diffData.frames[id] || isShown(id)) break;
    }
    return node;
  }

  /** @param {ChangeNode} node @returns {number[]} */
  const framesTo = node => (node.parent ? [...framesTo(node.parent), node.frame] : []);

  /** @param {ChangeNode} node */
  function colourOf({ before, after }) {
    const shade = SHADES.filter(times => Math.max(before, after) >= times * Math.min(before, after)).length;
    return shade ? `${after > before ? "slower" : "faster"}-${shade}` : "same";
  }

  /** @param {{before: number, after: number}} times */
  function describeTimes({ before, after }) {
    if (!before) return `${asTime(after)}, only after`;
    if (!after) return `${asTime(before)}, only before`;
    return `${asTime(before)} → ${asTime(after)} (${asChange(before, after)}, ${asSignedTime(after - before)})`;
  }

  /**
   * Shares are of all of the part's paths, whatever the zoom.
   * @param {DiffPart} part @param {ChangeNode} root
   */
  function describeMatches(part, root) {
    const matches = searchMatcher(), sum = { before: 0, after: 0 };
    let isAnyHidden = false;

    if (!matches) return "";
    for (const path of part.paths) {
      const matching = path.slice(FIRST_FRAME).filter(matches);
      if (!matching.length) continue;
      sum.before += path[0];
      sum.after += path[1];
      isAnyHidden = isAnyHidden || !matching.some(isShown);
    }
    if (!sum.before && !sum.after) return `No frame matches "${searchText()}".`;
    return `Under frames that match: ${describeTimes(sum)}. That is ${asPercent(sum.before, root.before)} of the ` +
      `unzoomed graph before, and ${asPercent(sum.after, root.after)} after.` +
      (isAnyHidden ? ' Native frames that are hidden match: tick "Native frames" to see them.' : "");
  }

  /** @param {ChangeNode} root @returns {FlameTree<ChangeNode>} */
  function treeOf(root) {
    const matches = searchMatcher();

    return {
      zoomed: withKey(root, address.get("zoom")),
      prefix: "",
      childrenOf,
      keyOf: node => framesTo(node).join("."),
      withKey: key => withKey(root, key),
      labelOf: node => labelOf(node, byId("diff-whole").checked),
      colourOf,
      isFound: node => Boolean(matches && matches(node.frame)),
      nameOf: node => labelOf(node, true),
      measure: nodes => describeTimes({ before: sumOf(nodes, node => node.before), after: sumOf(nodes, node => node.after) }),
    };
  }

  for (const [colour, text] of [
    ["faster-3", "2× as fast, or gone"], ["faster-2", "1.25×"], ["faster-1", "1.05×"], ["same", "same"],
    ["slower-1", "1.05×"], ["slower-2", "1.25×"], ["slower-3", "2× as slow, or new"],
  ]) {
    add(byId("diff-legend"), "span", text).style.background = `var(--${colour})`;
  }
  byId("diff-reset").onclick = () => address.set({ zoom: null });

  return (/** @type {DiffPart} */ part) => {
    const root = rootOf(part.paths), isEmpty = !root.value;

    flame.replaceChildren();
    flame.hidden = isEmpty;
    details.textContent = "";
    byId("diff-flame-meaning").textContent = MEANINGS[part.measure];
    byId("diff-matches").replaceChildren();
    add(byId("diff-matches"), "span", describeMatches(part, root));
    byId("diff-no-flame").hidden = !isEmpty;
    byId("diff-no-flame").textContent = part.paths.length ? "That side has no GPU time to draw; choose another width."
      : `No kernel was timed${part.measure === "mean" ? " in both recordings" : ""}, so there is nothing to draw.`;
    return isEmpty ? undefined : drawFlameGraph(flame, details, treeOf(root)).update;
  };
}
