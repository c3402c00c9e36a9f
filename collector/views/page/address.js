// Keeps a page's view in the address's #fragment, as name=value pairs, so that it can be shared and
// survives a reload and Back. The query string is left alone. This file needs no other.
/* exported address, isOn */
"use strict";

/** @typedef {Record<string, string | null>} Changes An empty or null value removes its name. */

const address = (() => {
  // Browsers refuse or ignore a flood of changes to the history, such as a drag would make.
  const LEAST_MS_BETWEEN_WRITES = 350;
  const read = () => new URLSearchParams(location.hash.slice(1));
  /** @type {(() => void)[]} */
  const watchers = [];
  let values = read();
  let timer = 0;
  /** @type {string | undefined} */
  let lastGesture;

  /** @param {Changes} changes */
  function changed(changes) {
    const next = new URLSearchParams(values);

    for (const [name, value] of Object.entries(changes)) {
      if (value) next.set(name, value);
      else next.delete(name);
    }
    return next;
  }

  function cancelWrite() {
    clearTimeout(timer);
    timer = 0;
  }

  function finishWrite() {
    if (timer) history.replaceState(null, "", `#${values}`);
    cancelWrite();
  }

  addEventListener("hashchange", () => {
    cancelWrite();
    values = read();
    lastGesture = undefined;
    watchers.forEach(watcher => watcher());
  });
  addEventListener("beforeunload", finishWrite);

  return {
    /**
     * The value, or "".
     * @param {string} name
     */
    get: name => values.get(name) || "",

    /**
     * What a link needs as its href to make these changes.
     * @param {Changes} changes
     */
    href: changes => `#${changed(changes)}`,

    /**
     * Changes the view, as one step for Back, and calls the watchers. Changes in a row that name the
     * same gesture, such as the letters of one search, are one step together.
     * @param {Changes} changes @param {string} [gesture]
     */
    set(changes, gesture) {
      const next = changed(changes);

      if (`${next}` === `${values}`) return;
      if (gesture && gesture === lastGesture) {
        timer = timer || setTimeout(finishWrite, LEAST_MS_BETWEEN_WRITES);
      } else {
        finishWrite();
        history.pushState(null, "", `#${next}`);
      }
      values = next;
      lastGesture = gesture;
      watchers.forEach(watcher => watcher());
    },

    /**
     * Calls the watcher after every change, by `set`, a link or Back.
     * @param {() => void} watcher
     */
    watch(watcher) {
      watchers.push(watcher);
    },
  };
})();

/**
 * A setting of the address that is on or off.
 * @param {string} name @param {boolean} usual
 */
const isOn = (name, usual = false) => (address.get(name) ? address.get(name) === "on" : usual);
