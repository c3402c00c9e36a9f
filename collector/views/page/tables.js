// Draws tables that sort by any column, follow the search, and never cut a figure off.
/* global add, addButton, addLink, addNote, addProcessLink, addStyled, address, asPercent, drawSome, processTitle */
/* global sayNone, scopeOrRecording, searchTest, searchText */
/* exported addTable, groupColumn, processColumn, shareColumn */
"use strict";

/**
 * `order` gives a number to sort by, the largest first; without it, the text sorts from A to Z.
 * A wide column takes the room that is left. Optional ones go, the last first, if there is too little.
 * @template Row
 * @typedef {{title: string, text: (row: Row) => string, order?: (row: Row) => number,
 *     draw?: (cell: HTMLElement, row: Row) => void, hint?: string, style?: string,
 *     isOptional?: boolean}} Column
 */

/**
 * With `names`, the search applies. `noun` is for saying why there are no rows.
 * @template Row
 * @typedef {{id: string, noun: string, columns: (Column<Row> | false)[], rows: Row[], most?: number,
 *     names?: (row: Row) => (string | undefined)[], mark?: (row: Row) => string,
 *     leftOutAreIn?: string}} TableSpec
 */

const USUAL_ROWS = 100;
const textOrder = new Intl.Collator("en", { numeric: true });

/**
 * @template Row
 * @param {string} title @param {(row: Row) => number | null | undefined} pick
 * @param {(value: number) => string} format @param {Partial<Column<Row>>} more @returns {Column<Row>}
 */
const numberColumn = (title, pick, format, more = {}) => ({
  title,
  text: row => (typeof pick(row) === "number" ? format(pick(row) || 0) : ""),
  order: row => pick(row) || 0,
  ...more,
});

/**
 * @template Row
 * @param {(row: Row) => number} pick @param {number} whole @returns {Column<Row>}
 */
const shareColumn = (pick, whole) =>
  numberColumn("Share", pick, value => asPercent(value, whole), {
    style: "share",
    draw(cell, row) {
      cell.textContent = asPercent(pick(row), whole);
      cell.style.setProperty("--share", cell.textContent);
    },
  });

/** @template {Owner} Row @returns {Column<Row>} */
const processColumn = (title = "Process") => ({
  title,
  text: processTitle,
  draw: addProcessLink,
  style: "owner",
});

/**
 * Only with --split.
 * @template {{group?: string}} Row @param {Row[]} rows @returns {Column<Row> | false}
 */
const groupColumn = rows =>
  rows.some(row => row.group) && { title: "Group", text: row => row.group || "", style: "text" };

/**
 * The address has "Mean" for a column's usual order, and "-Mean" for the reverse.
 * @param {string} id
 */
function sortingOf(id) {
  const value = address.get(`${id}-sort`);
  return { title: value.replace(/^-/, ""), isReversed: value.startsWith("-") };
}

/** @template Row @param {string} id @param {Column<Row>[]} columns @param {Row[]} rows */
function sortedRows(id, columns, rows) {
  const { title, isReversed } = sortingOf(id),
    column = columns.find(each => each.title === title);
  if (!column) return rows;
  const { order, text } = column;

  return [...rows].sort(
    (a, b) => (isReversed ? -1 : 1) * (order ? order(b) - order(a) : textOrder.compare(text(a), text(b))),
  );
}

/** @template Row @param {Element} table @param {string} id @param {Column<Row>[]} columns */
function drawHeading(table, id, columns) {
  const line = add(add(table, "thead"), "tr"),
    sorting = sortingOf(id);

  for (const { title, order, hint, style } of columns) {
    const cell = addStyled(line, "th", style || ""),
      isSorted = title === sorting.title;
    const next = isSorted && !sorting.isReversed ? `-${title}` : title;

    if (hint) cell.title = hint;
    if (isSorted)
      cell.setAttribute("aria-sort", Boolean(order) === sorting.isReversed ? "ascending" : "descending");
    addButton(cell, `${id}-by-${title.replace(/\W+/g, "-")}`, title, () =>
      address.set({ [`${id}-sort`]: next }),
    );
  }
}

/**
 * Drops optional columns until the table fits. If that is not enough, each row becomes a block.
 * Returns the titles of the columns that were dropped.
 * @template Row @param {HTMLTableElement} table @param {number} room @param {Column<Row>[]} columns
 */
function fitTable(table, room, columns) {
  const widths = [...table.rows[0].cells].map(cell => cell.offsetWidth),
    dropped = [];
  let excess = table.offsetWidth - room;

  for (let i = columns.length; i-- > 0 && excess > 0;) {
    if (!columns[i].isOptional) continue;
    excess -= widths[i];
    dropped.unshift(columns[i].title);
    for (const row of table.rows) row.deleteCell(i);
  }
  table.classList.toggle("stacked", table.offsetWidth > room);
  return dropped;
}

/** @param {Element} parent @param {string} noun */
function sayNoneFound(parent, noun) {
  addLink(
    addStyled(parent, "p", "faint empty", `No ${noun} in ${scopeOrRecording()} matches “${searchText()}”. `),
    "Clear the search",
    { search: null },
  );
}

/**
 * Returns the rows that the search finds.
 * @template Row @param {Element} parent @param {TableSpec<Row>} spec
 */
function addTable(parent, spec) {
  const { id, names, mark } = spec,
    test = searchTest();
  const columns = /** @type {Column<Row>[]} */ (spec.columns.filter(Boolean));
  const rows = names && searchText() ? spec.rows.filter(row => test(...names(row))) : spec.rows;
  const box = Object.assign(addStyled(parent, "div", "table"), { id });

  if (!rows.length) {
    (spec.rows.length ? sayNoneFound : sayNone)(box, spec.noun);
    return rows;
  }
  const table = /** @type {HTMLTableElement} */ (add(box, "table"));
  drawHeading(table, id, columns);
  const body = add(table, "tbody");
  drawSome(box, id, sortedRows(id, columns, rows), spec.most || USUAL_ROWS, row => {
    const line = addStyled(body, "tr", mark ? mark(row) : "");

    for (const { title, text, draw, style } of columns) {
      const cell = addStyled(line, "td", style || "", draw ? "" : text(row));
      cell.dataset.title = title;
      if (draw) draw(cell, row);
    }
  });
  const dropped = fitTable(table, box.clientWidth, columns);
  if (dropped.length)
    addNote(box, `No room for: ${dropped.join(", ")}. See ${spec.leftOutAreIn || "a wider window"}.`);
  return rows;
}
