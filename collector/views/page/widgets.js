// Small parts that the views share. Whatever they change, they change through the address.
/* global add, address, asCount, asPercent, asTime, isOn, sumOf, visible */
/* exported addBar, addCopyButton, addFacts, addFold, addLegend, addLink, addSection, addSwitch, colourOf */
/* exported drawSome, timeOrBlank */
"use strict";

/** @typedef {{name: string, value: number, colour: string}} Part */

/** @param {number | null | undefined} ns */
const timeOrBlank = ns => (ns ? asTime(ns) : "");

/** @param {Element} parent @param {string} tag @param {string} className */
const addStyled = (parent, tag, className, text = "") => Object.assign(add(parent, tag, text), { className });

/** @param {Element} parent @param {string} text */
const addText = (parent, text) => parent.append(visible(text));

/** @param {Element} parent @param {string} text */
const addNote = (parent, text) => addStyled(parent, "p", "faint", text);

/** @param {Element} parent @param {string} id @param {string} title */
function addSection(parent, id, title) {
  const section = Object.assign(add(parent, "section"), { id });

  add(section, "h2", title);
  return section;
}

/**
 * A drag across a name ends in a click, though it is meant for copying.
 * @param {Element} element
 */
function hasSelectedText(element) {
  const selection = getSelection();
  return Boolean(selection && !selection.isCollapsed && element.contains(selection.anchorNode));
}

/** @param {Element} parent @param {string} text @param {Changes} changes */
function addLink(parent, text, changes) {
  const link = add(parent, "a", text);
  const aim = () => link.setAttribute("href", address.href(changes));

  aim();
  link.draggable = false;
  link.onfocus = link.onpointerenter = aim; // since the view may have changed without a redraw
  link.onclick = event => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (!event.detail || !hasSelectedText(link)) address.set(changes);
  };
  return link;
}

/** @param {Element} parent @param {string} id @param {string} text @param {() => void} onclick */
const addButton = (parent, id, text, onclick) =>
  Object.assign(/** @type {HTMLButtonElement} */ (add(parent, "button", text)), { id, onclick });

/**
 * A checkbox for a setting of the address.
 * @param {Element} parent @param {string} name @param {string} text
 * @param {{usual?: boolean, also?: Changes, id?: string}} options `also` goes with every change
 */
function addSwitch(parent, name, text, { usual = false, also = {}, id = name } = {}) {
  const label = add(parent, "label");
  const box = Object.assign(add(label, "input"), { id, type: "checkbox", checked: isOn(name, usual) });

  box.onchange = () =>
    address.set({ [name]: box.checked === usual ? null : box.checked ? "on" : "off", ...also });
  addText(label, text);
  return label;
}

/**
 * A part that opens and closes, and is only drawn while it is open.
 * @param {Element} parent @param {string} id @param {string} title @param {(body: HTMLElement) => void} draw
 */
function addFold(parent, id, title, draw, usual = false) {
  const fold = Object.assign(add(parent, "details"), { open: isOn(id, usual) });
  const summary = Object.assign(add(fold, "summary", title), { id });

  summary.onclick = event => {
    event.preventDefault();
    address.set({ [id]: fold.open !== usual ? null : usual ? "off" : "on" });
  };
  if (fold.open) draw(fold);
}

/**
 * Draws the first of many items, and a button for more.
 * @template Item
 * @param {Element} parent @param {string} id @param {Item[]} items @param {number} usual
 * @param {(item: Item, index: number) => void} draw
 */
function drawSome(parent, id, items, usual, draw) {
  const count = Math.max(usual, Math.floor(Number(address.get(`${id}-rows`))) || 0);

  items.slice(0, count).forEach(draw);
  if (items.length <= count) return;
  addButton(
    addNote(parent, `These are the first ${asCount(count)} of ${asCount(items.length)}. `),
    `${id}-more`,
    "Show more",
    () => address.set({ [`${id}-rows`]: `${4 * count}` }),
  );
}

/**
 * Facts without a text are left out.
 * @param {Element} parent @param {string[][]} facts
 */
function addFacts(parent, facts) {
  const list = addStyled(parent, "dl", "facts");

  for (const [term, text] of facts.filter(fact => fact[1])) {
    add(list, "dt", term);
    add(list, "dd", text);
  }
  return list;
}

/**
 * A bar that the parts divide among them.
 * @param {Element} parent @param {Part[]} parts
 */
function addBar(parent, parts) {
  const bar = addStyled(parent, "div", "bar"),
    whole = sumOf(parts, part => part.value);

  bar.setAttribute("role", "img");
  bar.title = parts
    .filter(part => part.value)
    .map(part => `${part.name} ${asPercent(part.value, whole)}`)
    .join(", ");
  for (const { value, colour } of parts) {
    Object.assign(add(bar, "span").style, {
      flexGrow: whole ? value / whole : 0,
      background: `var(--${colour})`,
    });
  }
}

/** @param {Element} parent @param {{name: string, colour: string}[]} parts */
function addLegend(parent, parts) {
  const legend = addStyled(parent, "p", "swatches");

  for (const { name, colour } of parts)
    add(legend, "span", name).style.setProperty("--swatch", `var(--${colour})`);
}

/** @param {Element} parent @param {string} id @param {string} text */
function addCopyButton(parent, id, text, title = "Copy") {
  const button = addButton(parent, id, title, () => {
    // navigator.clipboard is missing on a page that is served over plain HTTP.
    document.addEventListener(
      "copy",
      event => {
        event.preventDefault();
        if (event.clipboardData) event.clipboardData.setData("text/plain", text);
      },
      { once: true },
    );
    button.textContent = document.execCommand("copy") ? "Copied" : "The browser refused to copy";
  });
}

/**
 * For a canvas, which cannot use the style's variables.
 * @param {string} name
 */
const colourOf = name => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
