// What was typed into a page's search box, and which names that finds.
/* global address, visible */
/* exported searchText, testOfNames */
"use strict";

/**
 * A name that wraps over lines can be copied with other blanks.
 * @param {string} text
 */
const searchable = text => visible(text).toLowerCase().replace(/\s+/g, "");

/** What was typed. Of a row that was pasted from a table, the first cell. */
const searchText = () => address.get("search").trim().split("\t")[0].trim();

/**
 * A test of whether a thing with these names is found, which all pass while nothing is searched for.
 * A name that was cut short with "…" is found by the pieces that are left.
 */
function testOfNames() {
  const pieces = searchable(searchText()).split(/…|\.\.\.$/).filter(Boolean);

  return (/** @type {(string | undefined)[]} */ ...names) =>
    !pieces.length ||
    names.some(name => {
      const text = searchable(name || "");
      return pieces.every(piece => text.includes(piece));
    });
}
