// The differential flame graph. The address holds the zoom, as the ids of the frames down to it.
/* global flameGraphLibrary, address, byId, add, asTime, asPercent, diffData, frameLabel, searchTerm */
/* global searchMatcher, asChange, asSignedTime */
/* exported startChangeFlame */
"use strict";

/**
 * `children` and `value` are what the library draws, and `places` has the frame's index in each of
 * the `paths` that go through it.
 * @typedef {{frame: number, name: string, value: number, before: number, after: number,
 *     parent: ChangeNode | null, children: ChangeNode[], paths: number[][], places: number[]}} ChangeNode
 */

/** Returns the function that draws the flame graph of a part. */
function startChangeFlame() {
  const ROOT = -1, FIRST_FRAME = 2, LEAST_PIXELS = 2;
  const SHADES = [1.05, 1.25, 2]; // times as slow or as fast
  const MEANINGS = {
    total: "Times are of the whole run.",
    mean: "Times are as if each kernel had been launched as often as before; one that only one side timed is left out.",
    step: "Times are of one step.",
  };
  const flame = byId("diff-flame");
  /** @type {Map<ChangeNode, Element>} */
  const drawn = new Map();
  /**
   * The frame that the keys are at.
   * @type {ChangeNode}
   */
  let cursor;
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

  /** @param {number} frame @param {ChangeNode | null} parent @returns {ChangeNode} */
  const newNode = (frame, parent) =>
    ({ frame, parent, name: "", value: 0, before: 0, after: 0, children: [], paths: [], places: [] });

  /** @param {ChangeNode} node @param {number[]} path @param {number} place */
  function addPath(node, path, place) {
    node.before += path[0];
    node.after += path[1];
    node.paths.push(path);
    node.places.push(place);
  }

  /** @param {number[][]} paths */
  function rootOf(paths) {
    const root = newNode(ROOT, null);

    showsNative = byId("diff-native").checked;
    step = byId("diff-upward").checked ? -1 : 1;
    for (const path of paths) addPath(root, path, step > 0 ? FIRST_FRAME - 1 : path.length);
    return root;
  }

  /**
   * All of a frame's children, by their ids. Only frames that are drawn are asked for theirs, so a
   * large tree is never built.
   * @param {ChangeNode} node
   */
  function childrenOf(node) {
    /** @type {Map<number, ChangeNode>} */
    const children = new Map();

    node.paths.forEach((path, i) => {
      let place = node.places[i] + step;

      while (place >= FIRST_FRAME && place < path.length && !isShown(path[place])) place += step;
      if (place < FIRST_FRAME || place === path.length) return;
      if (!children.has(path[place])) children.set(path[place], newNode(path[place], node));
      addPath(/** @type {ChangeNode} */ (children.get(path[place])), path, place);
    });
    return children;
  }

  /** @param {ChangeNode} node @param {boolean} isWhole */
  const labelOf = ({ frame }, isWhole) => (frame === ROOT ? "all" : frameLabel(diffData.frames[frame], isWhole));

  /**
   * Gives the library the frames that are wide enough to see.
   * @param {ChangeNode} node @param {number} least
   */
  function unfold(node, least) {
    node.name = labelOf(node, byId("diff-whole").checked) || " ";
    node.value = widthOf(node.before, node.after);
    node.children = [...childrenOf(node).values()].filter(child => widthOf(child.before, child.after) > least);
    node.children.forEach(child => unfold(child, least));
    node.children.sort((a, b) => b.before + b.after - a.before - a.after);
  }

  /**
   * A zoom that this part or width does not have stops at its last frame that is there.
   * @param {ChangeNode} root
   */
  function findZoomed(root) {
    let node = root;

    for (const id of address.get("zoom").split(".").filter(Boolean).map(Number)) {
      const child = childrenOf(node).get(id);
      if (child && widthOf(child.before, child.after)) node = child;
      else if (!diffData.frames[id] || isShown(id)) break;
    }
    return node;
  }

  /** @param {ChangeNode | null} node @returns {number[]} */
  const framesTo = node => (node && node.parent ? [...framesTo(node.parent), node.frame] : []);
  /** @param {ChangeNode | null} node */
  const zoomTo = node => address.set({ zoom: framesTo(node).join(".") });

  /** @param {ChangeNode} node */
  function colourOf({ before, after }) {
    const shade = SHADES.filter(times => Math.max(before, after) >= times * Math.min(before, after)).length;
    return shade ? `var(--${after > before ? "slower" : "faster"}-${shade})` : "var(--same)";
  }

  /** @param {{before: number, after: number}} times */
  function describeTimes({ before, after }) {
    if (!before) return `${asTime(after)}, only after`;
    if (!after) return `${asTime(before)}, only before`;
    return `${asTime(before)} → ${asTime(after)} (${asChange(before, after)}, ${asSignedTime(after - before)})`;
  }

  /** @param {ChangeNode} node */
  const describe = node => `${describeTimes(node)}: ${labelOf(node, true)}`;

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
    if (!sum.before && !sum.after) return `No frame matches "${searchTerm()}".`;
    return `Under frames that match: ${describeTimes(sum)}. That is ${asPercent(sum.before, root.before)} of the ` +
      `unzoomed graph before, and ${asPercent(sum.after, root.after)} after.` +
      (isAnyHidden ? ' Native frames that are hidden match: tick "Native frames" to see them.' : "");
  }

  /** @param {ChangeNode} node */
  function moveCursor(node) {
    flame.querySelectorAll(".cursor").forEach(element => element.classList.remove("cursor"));
    cursor = node;
    /** @type {Element} */ (drawn.get(node)).classList.add("cursor");
    byId("diff-details").textContent = describe(node);
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    const siblings = cursor.parent ? cursor.parent.children : [], place = siblings.indexOf(cursor);
    /** @type {Record<string, ChangeNode | null | undefined>} */
    const moves = {
      ArrowUp: cursor.parent, ArrowDown: cursor.children[0],
      ArrowLeft: siblings[place - 1], ArrowRight: siblings[place + 1],
    };
    const next = moves[event.key], element = next && drawn.get(next);

    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter") zoomTo(cursor);
    else if (event.key === "Escape") zoomTo(null);
    else if (!(event.key in moves)) return;
    event.preventDefault();
    if (!next || !element) return;
    moveCursor(next);
    element.scrollIntoView({ block: "nearest" });
  }

  /** @param {ChangeNode} root */
  function drawChart(root) {
    const matches = searchMatcher();
    const chart = flameGraphLibrary.flamegraph()
      .width(flame.clientWidth).cellHeight(20).transitionDuration(0).inverted(true).sort(false)
      .label((/** @type {{data: ChangeNode}} */ { data }) => describe(data))
      .setDetailsElement(byId("diff-details"))
      .setColorMapper((/** @type {{data: ChangeNode}} */ { data }) => colourOf(data));

    flameGraphLibrary.select(flame).datum(root).call(chart);
    for (const element of flame.querySelectorAll("g")) {
      const selection = flameGraphLibrary.select(element);
      /** @type {ChangeNode} */
      const node = selection.datum().data;

      // The library sets these two in a transition, so that each key of a search would flicker.
      selection.select("rect").attr("width", selection.attr("width"));
      selection.select("div").text(node.name);
      drawn.set(node, element);
      selection.on("click", () => zoomTo(node)); // in place of the library's own zoom
      if (matches) element.classList.add(node.parent && matches(node.frame) ? "found" : "unfound");
    }
  }

  for (const [colour, text] of [
    ["faster-3", "2× as fast, or gone"], ["faster-2", "1.25×"], ["faster-1", "1.05×"], ["same", "same"],
    ["slower-1", "1.05×"], ["slower-2", "1.25×"], ["slower-3", "2× as slow, or new"],
  ]) {
    add(byId("diff-legend"), "span", text).style.background = `var(--${colour})`;
  }
  flame.onkeydown = onKey;
  byId("diff-reset").onclick = () => zoomTo(null);

  return (/** @type {DiffPart} */ part) => {
    const root = rootOf(part.paths), isEmpty = !widthOf(root.before, root.after);

    drawn.clear();
    flame.style.minHeight = `${flame.clientHeight}px`; // or the page would scroll while it is empty
    flame.replaceChildren();
    flame.hidden = isEmpty;
    byId("diff-details").textContent = "";
    byId("diff-flame-meaning").textContent = MEANINGS[part.measure];
    byId("diff-matches").replaceChildren();
    add(byId("diff-matches"), "span", describeMatches(part, root));
    byId("diff-no-flame").hidden = !isEmpty;
    byId("diff-no-flame").textContent = part.paths.length ? "That side has no GPU time to draw; choose another width."
      : `No kernel was timed${part.measure === "mean" ? " in both recordings" : ""}, so there is nothing to draw.`;
    if (isEmpty) return;

    const zoomed = findZoomed(root);
    unfold(zoomed, (LEAST_PIXELS * widthOf(zoomed.before, zoomed.after)) / flame.clientWidth);
    for (let node = zoomed; node.parent; node = node.parent) {
      const name = labelOf(node.parent, byId("diff-whole").checked) || " ";
      Object.assign(node.parent, { name, value: zoomed.value, children: [node] });
    }
    drawChart(root);
    flame.style.minHeight = "";
    moveCursor(zoomed);
  };
}
