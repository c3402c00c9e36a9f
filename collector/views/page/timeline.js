// Puts the timeline's view together, and follows the pointer and the keys on it.
/* global AXIS_HEIGHT, ROW_HEIGHT, TRACK_CALLS, TRACK_QUEUE, add, addButton, addLegend, addNote, addSection */
/* global addStyled, addSwitch, address, allTracks, asMilliseconds, asTime, byId, chosenGap, chosenSlice, counted */
/* global drawChoice, drawConcurrency, foundBefore, gapAt, gapChoice, handleKey, inScope, kernelChoice, lookOf */
/* global momentOf, nearestSlice, nsPerPixel, paintTimeline, report, rowOfTrack, sayNone, scope, searchText */
/* global shownTracks, sliceChoice, sliceFacts, spanAround, spanControl, spanOfSlice, spanText, sumOf, timeline */
/* global timelineRows, visible */
/* exported drawTimeline */
"use strict";

/** @typedef {ReturnType<typeof spanControl>} SpanControl */

const LONGEST_CLICK = 4,
  NEAR_ENOUGH = 2; // pixels; a longer click is a drag

/** At first it starts where the GPU does, past the program's set-up. */
function timelineControl() {
  const tracks = shownTracks();
  const start = tracks.reduce((least, track) => Math.min(least, track.start_ns), Infinity);
  const end = tracks.reduce((most, track) => Math.max(most, track.end_ns), -Infinity);
  const busy = Math.max(start, Math.min(end, ...inScope(report.concurrency).map(gpu => gpu.start_ns)));

  return {
    ...spanControl("span", { start, end }, { start: busy < end ? busy : start, end }),
    extent: { start, end },
  };
}

/** @param {Viewport} port @param {MouseEvent} event @returns {{slice?: SliceAt, gap?: ChosenGap}} */
function thingUnder(port, { offsetX: x, offsetY: y }) {
  const row = port.rows[Math.floor((y - AXIS_HEIGHT + port.scrolled) / ROW_HEIGHT)];
  if (!row || !row.track || x < port.labelWidth || y < AXIS_HEIGHT) return {};
  const slice = nearestSlice(row.track, momentOf(port, x));

  if (slice.distance <= NEAR_ENOUGH * nsPerPixel(port)) return { slice };
  return { gap: row.track.kind > TRACK_CALLS ? gapAt(row.track, momentOf(port, x)) : undefined };
}

/** @param {ReturnType<typeof thingUnder>} thing */
function describeThing({ slice, gap }) {
  if (!slice) return gap ? `${asTime(gap.span.end - gap.span.start)}: a gap` : "";
  const [[, duration], , ...others] = sliceFacts(slice);

  return [
    `${duration}: ${lookOf(slice).name}`,
    ...others.map(([term, text]) => `${term.toLowerCase()} ${text}`),
  ].join("; ");
}

/**
 * A plain turn of the wheel is left to the browser, which scrolls.
 * @param {HTMLElement} canvas @param {() => Viewport} viewport @param {SpanControl} control
 */
function followPointer(canvas, viewport, control) {
  /** @type {{x: number, port: Viewport, isDrag: boolean} | undefined} */
  let press;

  canvas.onwheel = event => {
    const port = viewport(),
      pixels = event.deltaMode ? ROW_HEIGHT : 1,
      isZoom = event.ctrlKey || event.metaKey;
    if (!isZoom && !event.shiftKey && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;

    event.preventDefault();
    if (isZoom)
      control.zoom(
        Math.exp(Math.max(-25, Math.min(event.deltaY * pixels, 25)) / 100),
        momentOf(port, Math.max(event.offsetX, port.labelWidth)),
      );
    else control.pan(((event.deltaX || event.deltaY) * pixels) / (port.width - port.labelWidth));
  };
  canvas.onpointerdown = event => {
    if (event.button) return;
    press = { x: event.clientX, port: viewport(), isDrag: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = event => {
    if (!press) {
      byId("pointed").textContent = visible(describeThing(thingUnder(viewport(), event)));
      return;
    }
    const { span } = press.port,
      moved = (press.x - event.clientX) * nsPerPixel(press.port);
    press.isDrag = press.isDrag || Math.abs(event.clientX - press.x) > LONGEST_CLICK;
    if (press.isDrag) control.show({ start: span.start + moved, end: span.end + moved }, "span");
  };
  canvas.onpointerup = event => {
    const { slice, gap } = thingUnder(viewport(), event);
    if (press && !press.isDrag)
      address.set(slice ? sliceChoice(slice) : gap ? gapChoice(gap) : { slice: null, gap: null });
  };
  canvas.onlostpointercapture = () => {
    press = undefined;
  };
  canvas.onpointerleave = () => {
    byId("pointed").textContent = "";
  };
}

/**
 * Chooses a slice, and pans to it if it is out of sight.
 * @param {SpanControl} control @param {SliceAt} slice
 */
function goToSlice(control, slice) {
  const shown = control.get(),
    { start, end } = spanOfSlice(slice),
    half = (shown.end - shown.start) / 2;
  const isInSight = end > shown.start && start < shown.end;

  address.set(
    {
      ...sliceChoice(slice),
      ...(isInSight ? {} : { span: spanText({ start: start - half, end: start + half }) }),
    },
    "slice",
  );
}

/**
 * The next slice that the search finds after the chosen one, track by track.
 * @param {SpanControl} control
 */
function goToMatch(control) {
  const tracks = shownTracks(),
    chosen = chosenSlice(),
    first = chosen ? tracks.indexOf(chosen.track) : 0;

  for (let step = 0; step <= tracks.length; step++) {
    const track = tracks[(first + step) % tracks.length],
      before = foundBefore(track);
    const passed = before[chosen && !step ? chosen.index + 1 : 0],
      after = before.findIndex(count => count > passed);

    if (after < 0) continue;
    goToSlice(control, { track, index: after - 1 });
    return;
  }
}

/** @param {SpanControl} control */
function timelineKeys(control) {
  const tracks = shownTracks(),
    chosen = chosenSlice(),
    gap = chosenGap();
  const focus = chosen ? spanOfSlice(chosen) : gap && gap.span,
    shown = control.get();
  const middle = focus && (focus.start + focus.end) / 2;
  const around = middle !== undefined && middle > shown.start && middle < shown.end ? middle : undefined;
  /** @param {number} down @param {number} along */
  const move = (down, along) => () => {
    const first = tracks.find(track => !gap || track.process === gap.process);
    const track = chosen ? tracks[tracks.indexOf(chosen.track) + down] : first;
    if (!track) return;
    goToSlice(
      control,
      chosen && along
        ? { track, index: Math.max(0, Math.min(chosen.index + along, track.count - 1)) }
        : nearestSlice(track, focus ? focus.start : shown.start),
    );
  };

  return {
    ...control.keys,
    w: () => control.zoom(1 / 2, around),
    s: () => control.zoom(2, around),
    ArrowLeft: move(0, -1),
    ArrowRight: move(0, 1),
    ArrowUp: move(-1, 0),
    ArrowDown: move(1, 0),
    f: () => focus && control.show(spanAround(focus)),
    g() {
      const after =
        chosen && chosen.track.kind > TRACK_CALLS && gapAt(chosen.track, spanOfSlice(chosen).end + 1);
      if (after) address.set(gapChoice(after));
    },
    n: () => searchText() && goToMatch(control),
    Enter() {
      const kernel = chosen && lookOf(chosen).kernel;
      if (kernel !== undefined) address.set(kernelChoice(timeline.kernels[kernel]));
    },
  };
}

/** @param {Element} parent @param {SpanControl} control */
function drawTimelineMatches(parent, control) {
  const count = sumOf(shownTracks(), track => foundBefore(track)[track.count]);
  const status = Object.assign(
    add(
      parent,
      "p",
      count
        ? `The search finds ${counted(count, "slice")} in the timeline of ${scope().title}. `
        : `No slice matches “${searchText()}”.`,
    ),
    { id: "matches" },
  );

  if (count) addButton(status, "next-match", "Next match", () => goToMatch(control));
}

/** @param {Element} parent @param {ReturnType<typeof timelineControl>} control */
function drawTimelineTools(parent, control) {
  const tools = addStyled(parent, "div", "tools"),
    categories = [...new Set(timeline.looks.map(look => look.category))].sort();

  control.addButtons(tools, "timeline");
  addButton(tools, "timeline-all", "Show all", () => control.show(control.extent));
  if (inScope(timeline.tracks).some(track => track.kind === TRACK_QUEUE))
    addSwitch(tools, "queues", "By hardware queue");
  if (inScope(allTracks()).some(track => track.isFolded)) addSwitch(tools, "apart", "Minor streams apart");
  addStyled(tools, "span", "faint").id = "visible";
  addLegend(
    tools,
    categories.map(name => ({ name, colour: name })),
  );
  if (searchText()) drawTimelineMatches(parent, control);
  if (timeline.is_cut) {
    addStyled(
      parent,
      "p",
      "warning",
      `Only the timeline up to ${asMilliseconds(control.extent.end)} fits this page. For the rest, ` +
        "make a report with --from, or with --format perfetto.",
    );
  }
}

/**
 * Scrolls to the row of what is chosen.
 * @param {HTMLElement} scroller
 */
function revealChoice(scroller) {
  const slice = chosenSlice(),
    gap = chosenGap();
  const row = slice
    ? rowOfTrack(slice.track)
    : timelineRows().findIndex(({ track }) => gap && track && track.process === gap.process);
  if (row < 0) return;
  const top = row * ROW_HEIGHT,
    room = scroller.clientHeight - AXIS_HEIGHT - ROW_HEIGHT;

  if (top < scroller.scrollTop || top > scroller.scrollTop + room) scroller.scrollTop = top - room / 2;
}

/**
 * The canvas stays in place, as high as its box, while a tall element in the box scrolls.
 * @param {Element} parent
 */
function addTracks(parent) {
  const scroller = Object.assign(addStyled(parent, "div", "keeps-scroll"), { id: "tracks", tabIndex: 0 }),
    tall = add(scroller, "div");
  const canvas = Object.assign(/** @type {HTMLCanvasElement} */ (add(tall, "canvas")), { id: "canvas" });

  tall.style.height = `${AXIS_HEIGHT + timelineRows().length * ROW_HEIGHT}px`;
  scroller.setAttribute("role", "application");
  scroller.setAttribute(
    "aria-label",
    "Timeline. The arrow keys choose a slice, W and S zoom, and A and D pan.",
  );
  return { scroller, canvas };
}

/** @param {Element} parent @returns {Updater | undefined} */
function drawTimeline(parent) {
  const section = addSection(parent, "timeline", "Timeline");
  if (!timelineRows().length) {
    sayNone(section, "timeline");
    return undefined;
  }
  const control = timelineControl();

  addNote(
    section,
    "Drag or scroll sideways to pan, and hold Ctrl and scroll to zoom. " +
      "Slices thinner than a pixel are as high as they are dense.",
  );
  drawTimelineTools(section, control);
  const { scroller, canvas } = addTracks(section);
  addNote(section, "").id = "pointed";
  const pinned = Object.assign(add(section, "div"), { id: "pinned" });
  /** @returns {Viewport} */
  const viewport = () => ({
    span: control.get(),
    rows: timelineRows(),
    width: canvas.clientWidth,
    height: canvas.clientHeight,
    labelWidth: Math.round(Math.min(270, canvas.clientWidth / 4)),
    scrolled: scroller.scrollTop,
  });
  /** @type {string | undefined} */
  let drawnChoice;

  function update() {
    const { start, end } = control.get(),
      choice = address.get("slice") + address.get("gap");

    if (choice !== drawnChoice) {
      drawChoice(pinned);
      revealChoice(scroller);
    }
    drawnChoice = choice;
    canvas.style.height = `${scroller.clientHeight}px`;
    byId("visible").textContent = `${asTime(end - start)} shown`;
    paintTimeline(canvas, viewport());
  }

  pinned.setAttribute("aria-live", "polite");
  scroller.onscroll = () => paintTimeline(canvas, viewport());
  scroller.onkeydown = event => handleKey(event, timelineKeys(control));
  followPointer(canvas, viewport, control);
  drawConcurrency(parent);
  update();
  return { names: ["span", "slice", "gap"], update };
}
