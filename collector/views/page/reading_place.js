// Keeps the reader's place, which is the scroll positions and the keyboard focus, while the page is redrawn.
/* global byId */
/* exported keepingFocus, keepingScroll */
"use strict";

/**
 * Returns the function that finds the element again, or else its nearest ancestor that has an id.
 * An element without an id is known by its position in that ancestor.
 * @param {Element} element
 */
function bookmarkOf(element) {
  /** @type {{id: string, steps: number[]}[]} */
  const routes = [];
  /** @type {number[]} */
  const steps = [];

  for (let at = element; at.parentElement; at = at.parentElement) {
    if (at.id) routes.push({ id: at.id, steps: routes.length ? [] : steps });
    else if (!routes.length) steps.unshift([...at.parentElement.children].indexOf(at));
  }
  return () => {
    const route = routes.find(({ id }) => byId(id));
    return (
      route &&
      route.steps.reduce(
        (at, step) => /** @type {HTMLElement} */ (at.children[step]) || at,
        /** @type {HTMLElement} */ (byId(route.id)),
      )
    );
  };
}

/**
 * Focuses even an element that is no control, so that Tab goes on from there.
 * @param {HTMLElement | undefined} element
 */
function giveFocus(element) {
  if (!element) return;
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

/** @param {() => void} redraw */
function keepingFocus(redraw) {
  const focused = document.activeElement || document.body,
    find = bookmarkOf(focused);

  redraw();
  if (!focused.isConnected) giveFocus(find());
}

/** @param {() => void} redraw */
function keepingScroll(redraw) {
  const top = scrollY,
    boxes = [...document.querySelectorAll(".keeps-scroll")].map(({ id, scrollTop }) => ({ id, scrollTop }));

  // While the page is empty it would be too short for its scroll position.
  document.body.style.minHeight = `${document.body.offsetHeight}px`;
  redraw();
  document.body.style.minHeight = "";
  for (const { id, scrollTop } of boxes) if (byId(id)) byId(id).scrollTop = scrollTop;
  scrollTo(0, top);
}
