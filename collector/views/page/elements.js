// Makes elements and words figures. Text from the profiled program only ever goes into textContent.
/* exported byId, visible, add, asTime, asCount, asPercent, asBytes, counted, sumOf, handleKey */
"use strict";

/** @param {string} id */
const byId = id => /** @type {HTMLInputElement} */ (document.getElementById(id));

/**
 * Shows the characters that would hide or reorder text.
 * @param {string} text
 */
function visible(text) {
  // eslint-disable-next-line no-control-regex
  return text.replace(/[\u0000-\u001f\u007f-\u009f\u200e\u200f\u2028-\u202e\u2066-\u2069]/g, c => {
    const code = c.charCodeAt(0);
    return code < 0x80 ? "\\x" + code.toString(16).padStart(2, "0")
                       : "\\u" + code.toString(16).padStart(4, "0");
  });
}

/** @param {Element} parent @param {string} tag */
function add(parent, tag, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = visible(text);
  return element;
}

/** @param {number} ns */
function asTime(ns) {
  const unit = Math.max(0, Math.min(3, Math.floor(Math.log10(ns * 1.0005) / 3)));
  const value = ns / 1000 ** unit;
  return (value >= 100 ? value.toFixed(0) : value.toPrecision(3)) + [" ns", " µs", " ms", " s"][unit];
}

/** @param {number} count */
const asCount = count => Math.round(count).toLocaleString("en-US");
/** @param {number} part @param {number} whole */
const asPercent = (part, whole) => (whole ? (100 * part) / whole : 0).toFixed(1) + "%";

/** @param {number} bytes */
function asBytes(bytes) {
  const unit = Math.max(0, Math.min(4, Math.floor(Math.log10(bytes * 1.0005) / 3)));
  return `${Number((bytes / 1000 ** unit).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][unit]}`;
}

/** @param {number} count @param {string} one */
const counted = (count, one, many = `${one}s`) => `${asCount(count)} ${Math.round(count) === 1 ? one : many}`;

/** @template Item @param {Item[]} items @param {(item: Item) => number} pick */
const sumOf = (items, pick) => items.reduce((sum, item) => sum + pick(item), 0);

/**
 * Has a key do its action and nothing else.
 * @param {KeyboardEvent} event @param {Record<string, () => void>} actions
 */
function handleKey(event, actions) {
  const action = actions[event.key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;

  event.preventDefault();
  action();
}
