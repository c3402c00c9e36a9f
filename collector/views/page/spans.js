// The stretch of time that a chart or the timeline shows, as the address has it: "start_end", in ns.
/* global addButton, address */
/* exported spanAround, spanControl */
"use strict";

/** @typedef {{start: number, end: number}} Span */

const SHORTEST_SPAN_NS = 1000;

/** @param {Span} span */
const spanText = ({ start, end }) => `${Math.round(start)}_${Math.round(end)}`;

/** @param {string} text @returns {Span | undefined} */
function parseSpan(text) {
  const [start, end] = text.split("_").map(Number);
  return isFinite(start) && isFinite(end) && end > start ? { start, end } : undefined;
}

/**
 * Moves and shortens a span so that it lies in the extent.
 * @param {Span} span @param {Span} extent
 */
function spanWithin(span, extent) {
  const length = Math.max(Math.min(span.end - span.start, extent.end - extent.start), SHORTEST_SPAN_NS);
  const start = Math.max(extent.start, Math.min(span.start, extent.end - length));

  return { start, end: start + length };
}

/**
 * A span with as much again on either side.
 * @param {Span} span
 */
const spanAround = ({ start, end }) => ({ start: 2 * start - end, end: 2 * end - start });

/**
 * Zooms and pans the span that the address has under this name.
 * @param {string} name @param {Span} extent all that there is @param {Span} usual what is shown at first
 */
function spanControl(name, extent, usual = extent) {
  const get = () => spanWithin(parseSpan(address.get(name)) || usual, extent);
  /** @param {Span} span @param {string} [gesture] */
  const show = (span, gesture) => address.set({ [name]: spanText(spanWithin(span, extent)) }, gesture);
  const reset = () => address.set({ [name]: null });

  /** @param {number} factor @param {number} [around] the moment that stays in its place */
  function zoom(factor, around) {
    const { start, end } = get(),
      fixed = around === undefined ? (start + end) / 2 : around;
    const least = Math.max(factor, SHORTEST_SPAN_NS / (end - start));

    show({ start: fixed - (fixed - start) * least, end: fixed + (end - fixed) * least }, name);
  }

  /** @param {number} share of the span's length */
  function pan(share) {
    const { start, end } = get();
    show({ start: start + share * (end - start), end: end + share * (end - start) }, name);
  }

  const closer = () => zoom(1 / 2),
    farther = () => zoom(2),
    earlier = () => pan(-1 / 4),
    later = () => pan(1 / 4);
  return {
    get,
    show,
    zoom,
    pan,
    keys: { w: closer, "+": closer, "=": closer, s: farther, "-": farther, a: earlier, d: later, 0: reset },

    /** @param {Element} parent @param {string} id */
    addButtons(parent, id) {
      addButton(parent, `${id}-closer`, "Zoom in", closer);
      addButton(parent, `${id}-farther`, "Zoom out", farther);
      addButton(parent, `${id}-earlier`, "Earlier", earlier);
      addButton(parent, `${id}-later`, "Later", later);
      addButton(parent, `${id}-reset`, "Reset zoom", reset);
    },
  };
}
