// Draws the bar above serve's report: what is shown, as of when, and what else the store holds.
/* global byId, add */
/* exported drawBar, drawMode, asMoment, searchFor */
"use strict";

/**
 * What serve/live_json.c writes. Moments are Unix time, and lengths of time are seconds.
 * @typedef {object} Live
 * @property {boolean} is_live It ends at the present.
 * @property {number | null} at The moment that was asked for, at which the span ends.
 * @property {number} span As it was asked for; `from` and `to` say what is shown.
 * @property {string} timeline The name of the saved timeline that is shown, or "".
 * @property {number} from
 * @property {number} to
 * @property {number} refresh How long to wait before asking again.
 * @property {string} problem Why there is no report, or "".
 * @property {string} notice Why the report has less than was asked for, or "".
 * @property {LiveStore} [store] Missing without --store.
 * @property {LiveProcess[]} processes
 */

/**
 * @typedef {{from: number | null, to: number | null, earlier: number | null, later: number | null,
 *     timelines: {name: string, started: number}[]}} LiveStore
 * @typedef {{pid: number, name: string, labels: Record<string, string>, ended_abruptly: boolean,
 *     state: "running" | "ended" | "silent", heard: number | null}} LiveProcess
 */

const DEFAULT_SPAN = 60;

/**
 * As 2026-01-31T09:30:00Z.
 * @param {number} moment
 */
const asMoment = moment => new Date(moment * 1000).toISOString().slice(0, 19) + "Z";

/**
 * The query string that asks for a view.
 * @param {number} span @param {{at?: string, timeline?: string}} place
 */
function searchFor(span, place) {
  const query = new URLSearchParams(Object.entries(place).filter(([, value]) => value));

  if (span !== DEFAULT_SPAN) query.set("span", span % 60 ? `${span}s` : `${span / 60}m`);
  return `${query}` && `?${query}`.replace(/%3A/g, ":");
}

/**
 * Says whether the page is following the present.
 * @param {Live} live @param {boolean} isPaused @param {boolean} isStale
 */
function drawMode(live, isPaused, isStale) {
  const present = isPaused ? "Paused" : isStale ? "Not updating" : "Live";
  const past = live.problem ? "Nothing to show" : live.timeline ? "Slowdown" : "From the store";

  byId("live-mode").textContent = live.is_live ? present : past;
  byId("live-mode").className = !live.is_live || isPaused ? "" : isStale ? "is-stale" : "is-live";
  byId("live-pause").textContent = isPaused ? "Resume" : "Pause";
  byId("live-pause").hidden = !live.is_live;
  byId("live-now").hidden = live.is_live;
}

const drawBar = (() => {
  const SPANS = [10, 30, 60, 300, 900, 3600];
  const LABELS = ["rank", "pod", "namespace", "container", "slurm_job"];
  const STATES = ["running", "silent", "ended"];

  /** @param {number} moment */
  const asClock = moment => asMoment(moment).slice(11, 19);
  /** @param {number} moment */
  const asDateAndClock = moment => `${asMoment(moment).slice(0, 10)} ${asClock(moment)}`;
  /** @param {number} seconds */
  const asSpan = seconds => (seconds < 60 || seconds % 60 ? `${seconds} s` : `${seconds / 60} min`);

  /** @param {Live} live */
  function describeSpan({ is_live, timeline, from, to, problem }) {
    const length = asSpan(Math.round(to - from)), end = `${asDateAndClock(to)} UTC`;

    if (problem) return "";
    if (timeline) return `The timeline saved at ${asDateAndClock(from)} UTC`;
    return is_live ? `The last ${length}, as of ${end}` : `${length} from ${asClock(from)}, as of ${end}`;
  }

  /**
   * The choices stay as they are if they can, since the list may be open.
   * @param {Live} live
   */
  function drawSpans({ span, store, timeline }) {
    const offered = SPANS.filter(each => store || each <= DEFAULT_SPAN);
    const spans = [...new Set([...offered, span])].sort((a, b) => a - b);
    const select = byId("live-span");

    if (select.dataset.spans !== `${spans}`) {
      select.dataset.spans = `${spans}`;
      select.replaceChildren(...spans.map(each => new Option(asSpan(each), `${each}`)));
    }
    if (select.value !== `${span}`) select.value = `${span}`;
    byId("live-spans").hidden = Boolean(timeline);
  }

  /** @param {Live} live @param {LiveStore} store */
  function drawHistory(live, { from, to, earlier }) {
    const slider = byId("live-slider");

    byId("live-earlier").setAttribute("aria-disabled", `${!earlier}`);
    byId("live-later").setAttribute("aria-disabled", `${live.is_live}`);
    slider.hidden = !from;
    if (!from || !to) {
      byId("live-holds").textContent = "The store has no recording yet.";
      return;
    }

    const isOneDay = asMoment(from).slice(0, 10) === asMoment(to).slice(0, 10);
    byId("live-holds").textContent =
      `The store holds ${asDateAndClock(from)} to ${(isOneDay ? asClock : asDateAndClock)(to)} UTC.`;
    if (slider.matches(":active")) return;
    slider.min = `${Math.ceil(from)}`;
    slider.max = `${Math.floor(to)}`;
    slider.value = live.is_live ? slider.max : `${Math.floor(live.to)}`;
    slider.setAttribute("aria-valuetext", `${asDateAndClock(live.to)} UTC`);
  }

  /**
   * The links stay as they are if they can, since one may have the focus.
   * @param {Live} live
   */
  function drawTimelines({ store, timeline, span }) {
    const timelines = store ? store.timelines : [], list = byId("live-timeline-list");
    const drawn = JSON.stringify([timelines, span]);

    byId("live-timelines").hidden = !timelines.length;
    byId("live-timeline-count").textContent = `Timelines of slowdowns: ${timelines.length}`;
    if (list.dataset.drawn !== drawn) {
      list.dataset.drawn = drawn;
      list.replaceChildren();
      for (const { name, started } of timelines) {
        const link = add(add(list, "li"), "a", `${asDateAndClock(started)} UTC`);
        link.setAttribute("href", searchFor(span, { timeline: name }));
        link.dataset.name = name;
      }
    }
    for (const link of list.querySelectorAll("a")) {
      if (link.dataset.name === timeline) link.setAttribute("aria-current", "true");
      else link.removeAttribute("aria-current");
    }
  }

  /** @param {LiveProcess} process */
  function describeState({ state, heard, ended_abruptly }) {
    if (state === "running") return state;
    if (!heard) return "not heard from yet";
    if (state === "silent") return `silent since ${asClock(heard)}`;
    return `ended ${ended_abruptly ? "abruptly " : ""}at ${asClock(heard)}`;
  }

  /** @param {Live} live */
  function drawProcesses({ processes, is_live }) {
    const groups = STATES.map(state => processes.filter(process => process.state === state));
    const counts = groups.map((group, i) => group.length && `${group.length} ${STATES[i]}`).filter(Boolean);

    byId("live-processes").hidden = !processes.length;
    byId("live-counts").textContent = `Processes${is_live ? "" : " at that moment"}: ${counts.join(", ")}`;
    byId("live-process-list").replaceChildren();
    for (const process of groups.flat()) {
      const item = add(byId("live-process-list"), "li"), { pid, name, labels } = process;
      const known = LABELS.filter(label => labels[label]).map(label => `, ${label} ${labels[label]}`);

      add(item, "span", describeState(process)).className = `live-state ${process.state}`;
      add(item, "span", `${name}${labels.simulated ? " (simulated)" : ""}, PID ${pid}${known.join("")}`);
    }
  }

  return (/** @type {Live} */ live) => {
    byId("live-when").textContent = describeSpan(live);
    byId("live-message").replaceChildren();
    add(byId("live-message"), "span", live.problem || live.notice);
    byId("live-message").hidden = !live.problem && !live.notice;
    byId("live-no-store").hidden = Boolean(live.store);
    byId("live-history").hidden = !live.store;
    document.body.classList.toggle("has-no-report", Boolean(live.problem));
    if (live.store) drawHistory(live, live.store);
    drawSpans(live);
    drawTimelines(live);
    drawProcesses(live);
  };
})();
