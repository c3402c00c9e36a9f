// Draws the view that the address names, and again whenever the address, the data or the window changes.
// Controls only ever change the address.
/* global TOTAL_KINDS, addLink, addNote, addSection, addStyled, address, bookmarkOf, byId, closePanel */
/* global destroyCharts, drawGpuTime, drawHangs, drawHardware, drawIdleTime, drawKernels, drawMemory, drawModules */
/* global drawOverview, drawPanel, drawRanks, drawScopeList, drawTimeline, giveFocus, handleKey, hasTotals, isOn */
/* global keepingFocus, keepingScroll, readData, report, scope, searchText, stacks, timeline, visible */
/* exported showReport */
"use strict";

/**
 * A view may return an updater, which saves redrawing it all when only these names of the address change.
 * @typedef {{names: string[], update: () => void}} Updater
 * @typedef {{id: string, title: string, isThere: () => boolean, whyNot: string, isWorthAsking?: boolean,
 *     ignoresSearch?: boolean, draw: (parent: Element) => Updater | void}} View
 */

/**
 * Those worth asking for are named in the overview when a recording lacks them.
 * @type {View[]}
 */
const VIEWS = [
  { id: "", title: "Overview", draw: drawOverview, isThere: () => true, whyNot: "" },
  {
    id: "hangs",
    title: "Hangs",
    draw: drawHangs,
    isThere: () => report.pauses.length > 0,
    ignoresSearch: true,
    whyNot: "No GPU stood still for long.",
  },
  {
    id: "modules",
    title: "Modules",
    draw: drawModules,
    isThere: () => TOTAL_KINDS.some(([kind]) => hasTotals(kind)),
    isWorthAsking: true,
    whyNot: "No kernel was launched in a PyTorch module or operator, or in an NVTX range.",
  },
  {
    id: "gpu",
    title: "GPU time",
    draw: drawGpuTime,
    isThere: () => stacks.gpu.length > 0,
    whyNot: "No kernel was timed.",
  },
  {
    id: "idle",
    title: "Idle time",
    draw: drawIdleTime,
    isThere: () => stacks.idle.length > 0,
    isWorthAsking: true,
    whyNot: "No stack was taken while the GPU was idle.",
  },
  { id: "kernels", title: "Kernels", draw: drawKernels, isThere: () => true, whyNot: "" },
  {
    id: "ranks",
    title: "Ranks",
    draw: drawRanks,
    isThere: () => report.jobs.length + report.collectives.length > 0,
    whyNot: "No processes worked together. Give gputap report the recordings of all of a job's ranks.",
  },
  {
    id: "memory",
    title: "Memory",
    draw: drawMemory,
    isWorthAsking: true,
    isThere: () => report.memory.some(memory => memory.peak_bytes || memory.failure),
    whyNot: "No GPU memory was followed.",
  },
  {
    id: "hardware",
    title: "Hardware",
    draw: drawHardware,
    isThere: () => report.gpus.length > 0,
    isWorthAsking: true,
    whyNot: "There are no readings from NVML.",
  },
  {
    id: "timeline",
    title: "Timeline",
    draw: drawTimeline,
    isThere: () => timeline.tracks.length > 0,
    isWorthAsking: true,
    whyNot: "gputap record --timeline takes one.",
  },
];

/** What is on the screen. `rest` is the address without the updater's names. */
const onScreen = {
  view: VIEWS[0],
  kernel: "",
  width: 0,
  rest: "",
  updater: /** @type {Updater | void} */ (undefined),
  findOpener: /** @type {() => HTMLElement | undefined} */ (() => undefined),
};

const chosenView = () => VIEWS.find(view => view.id === address.get("view")) || VIEWS[0];
const restOfAddress = () =>
  address.href(
    Object.fromEntries((onScreen.updater ? onScreen.updater.names : []).map(name => [name, null])),
  );

/** @param {View} chosen */
function drawToolbar(chosen) {
  const name = visible(`${report.recording}${report.simulated ? " (simulated)" : ""}`);

  document.title = `gputap: ${name}`;
  byId("title").textContent = name;
  byId("simulated").hidden = !report.simulated;
  byId("views").replaceChildren();
  for (const view of VIEWS.filter(each => each === chosen || each.isThere())) {
    const link = Object.assign(addLink(byId("views"), view.title, { view: view.id }), {
      id: `to-${view.id || "overview"}`,
    });
    if (view === chosen) link.setAttribute("aria-current", "page");
  }
  drawScopeList();
  if (byId("search").value !== address.get("search")) byId("search").value = address.get("search");
  byId("whole").checked = isOn("whole", stacks.full_names);
}

/** @param {Element} parent @param {View} view */
function drawView(parent, view) {
  if (scope().isUnknown) {
    const warning = addStyled(parent, "p", "warning", `No process of this recording is “${scope().key}”. `);
    addLink(warning, "Show all processes", { only: null });
    return undefined;
  }
  if (!view.isThere()) {
    addNote(addSection(parent, "absent", view.title), view.whyNot);
    return undefined;
  }
  if (view.ignoresSearch && searchText()) addNote(parent, "The search does not apply to this view.");
  return view.draw(parent);
}

function drawEverything() {
  const view = chosenView(),
    main = byId("view"),
    panel = byId("inside");

  destroyCharts();
  main.replaceChildren();
  panel.replaceChildren();
  panel.hidden = !address.get("kernel");
  document.body.classList.toggle("has-panel", !panel.hidden);
  drawToolbar(view);
  document.documentElement.style.setProperty("--toolbar-height", `${byId("toolbar").offsetHeight}px`);
  onScreen.updater = drawView(main, view);
  drawPanel(panel);
  Object.assign(onScreen, { view, kernel: address.get("kernel"), width: innerWidth, rest: restOfAddress() });
}

const redrawPage = () => keepingFocus(() => keepingScroll(drawEverything));

/** The focus goes into a panel that opens, and back to what opened it. */
function followAddress() {
  const { view, kernel, updater } = onScreen,
    focused = document.activeElement || document.body;
  const wasInPanel = byId("inside").contains(focused),
    findFocused = bookmarkOf(focused);

  if (updater && onScreen.rest === restOfAddress()) {
    keepingFocus(updater.update);
    return;
  }
  redrawPage();
  if (onScreen.view !== view) scrollTo(0, 0);
  if (onScreen.kernel && onScreen.kernel !== kernel) {
    if (!wasInPanel) onScreen.findOpener = findFocused;
    byId("inside").scrollTop = 0;
    giveFocus(byId("inside"));
  } else if (kernel && !onScreen.kernel && wasInPanel) {
    giveFocus(onScreen.findOpener() || byId("view"));
  }
}

function followResize() {
  if (innerWidth !== onScreen.width) redrawPage();
  else if (onScreen.updater) onScreen.updater.update();
}

/** @param {KeyboardEvent} event */
function followPageKeys(event) {
  if (
    event.defaultPrevented ||
    /** @type {Element} */ (event.target).matches("input:not([type=checkbox]), select, textarea")
  )
    return;
  handleKey(event, {
    "/": () => byId("search").select(),
    Escape: () => (address.get("kernel") ? closePanel() : address.set({ slice: null, gap: null })),
  });
}

/**
 * Draws the data that a document holds in place of what is shown, and keeps the view, the scroll
 * position and the focus. The live page calls it at each refresh.
 * @param {Document} source
 */
function showReport(source) {
  readData(source);
  redrawPage();
}

address.watch(followAddress);
addEventListener("keydown", followPageKeys);
addEventListener("resize", followResize);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redrawPage);
byId("only").onchange = () => address.set({ only: byId("only").value });
byId("search").oninput = () => address.set({ search: byId("search").value }, "search");
byId("whole").onchange = () =>
  address.set({
    whole: byId("whole").checked === stacks.full_names ? null : byId("whole").checked ? "on" : "off",
  });
