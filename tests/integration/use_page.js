// What tests ask of the HTML report that its text does not tell. browser.py puts this in the page.
/* global byId, shownTracks, spanOfSlice, rowOfTrack, pixelOf, topOfRow, timelineControl, colourOf */
/* exported cutOff, onlyForPointer, placeInTimeline, placeOfSlice, hasColour */
"use strict";

const displayed = selector =>
  [...document.querySelectorAll(selector)].filter(element => element.checkVisibility());

/** The texts of cells and controls that do not fit themselves, or reach out of their part of the page. */
const cutOff = () =>
  displayed("td, th, dd, button, a, label, select, canvas")
    .filter(element => {
      const box = element.getBoundingClientRect(),
        part = element.closest("main, aside, #page").getBoundingClientRect();
      return (
        box.right > part.right + 1 ||
        (element.matches("td, th, dd") && element.scrollWidth > element.clientWidth + 1)
      );
    })
    .map(element => element.outerHTML);

/** What answers the pointer, but cannot be reached by Tab. */
const onlyForPointer = () =>
  displayed("#page *")
    .filter(
      element =>
        (element.onclick || element.onpointerup) && (element.closest("#tracks") || element).tabIndex < 0,
    )
    .map(element => element.outerHTML);

/** Where a moment of one of the rows is in the window. */
function placeInTimeline(row, ns) {
  const { left, top, width } = byId("canvas").getBoundingClientRect();
  const port = {
    span: timelineControl().get(),
    width,
    labelWidth: Math.round(Math.min(270, width / 4)),
    scrolled: byId("tracks").scrollTop,
  };

  return [left + pixelOf(port, ns), top + topOfRow(port, row) + 15];
}

/** The middle of a slice, in the first track that is shown. */
function placeOfSlice(index) {
  const [track] = shownTracks(),
    { start, end } = spanOfSlice({ track, index });
  return placeInTimeline(rowOfTrack(track), (start + end) / 2);
}

/** Whether any pixel of a canvas has one of the style's colours. */
function hasColour(selector, name) {
  const canvas = document.querySelector(selector),
    hex = colourOf(name);
  const wanted = [1, 3, 5].map(at => parseInt(hex.slice(at, at + 2), 16)).concat(255);
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);

  return data.some((_, at) => at % 4 === 0 && wanted.every((value, i) => data[at + i] === value));
}
