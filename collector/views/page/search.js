// Decides what the search matches.
/* global address, labelOf, remembered, stacks, visible */
/* exported placesFound */
"use strict";

/** @param {string} text */
const searchable = text => visible(text).toLowerCase().replace(/\s+/g, " ");

/** What was typed. Of a row that was pasted from a table, the first cell. */
const searchText = () => address.get("search").trim().split("\t")[0].trim();

/**
 * A test of whether a thing with these names is found, which all pass while nothing is searched for.
 * A name that was cut short with "…" is found by the pieces that are left.
 */
const searchTest = () =>
  remembered("search", [searchText()], () => {
    const pieces = searchable(searchText())
      .split("…")
      .map(piece => piece.trim())
      .filter(Boolean);

    return (/** @type {(string | undefined)[]} */ ...names) =>
      !pieces.length ||
      names.some(name => {
        const text = searchable(name || "");
        return pieces.every(piece => text.includes(piece));
      });
  });

/** @param {Place} place */
const isPlaceFound = (place, test = searchTest()) =>
  test(
    labelOf(place, place.name),
    place.short_name && labelOf(place, place.short_name),
    place.line ? `${place.file}:${place.line}` : place.file,
  );

/** For each of the stacks' places, whether it is found. */
const placesFound = () =>
  remembered("places found", [searchText()], () => {
    const test = searchTest();
    return stacks.places.map(place => isPlaceFound(place, test));
  });
