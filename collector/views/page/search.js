// Decides which of the report's places the search matches.
/* global labelOf, remembered, searchText, stacks, testOfNames */
/* exported placesFound */
"use strict";

const searchTest = () => remembered("search", [searchText()], testOfNames);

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
