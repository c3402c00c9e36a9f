// The diff's table of kernels.
/* global address, byId, add, asTime, asCount, diffData, frameLabel, searchText, searchMatcher */
/* global asChange, asSignedTime, asPlusMinus */
/* exported startChangeTable */
"use strict";

/**
 * A column without `order` is sorted by its text.
 * @typedef {{id: string, title: string, show: (row: KernelChange) => string,
 *     order?: (row: KernelChange) => number, margin?: (row: KernelChange) => Interval}} ChangeColumn
 */

/** Returns the function that draws the table of a part. */
function startChangeTable() {
  const FIRST_ROWS = 200; // thousands would slow every key of a search
  const WORDS = ["not timed in both", "unchanged", "gone", "faster", "new", "slower"];
  const MEANINGS = {
    total: "Before and After are a kernel's GPU time in the whole run.",
    mean: "Before and After are the mean time of a launch. Effect is over as many launches as there were before.",
    step: "Before and After are a kernel's GPU time in one step.",
  };
  /** @param {KernelChange} row */
  const hasChanged = row => WORDS.indexOf(row.word) > WORDS.indexOf("unchanged");
  /** @param {KernelChange} row */
  const isCompared = row => row.word !== WORDS[0];

  /** @param {"before" | "after"} side @param {string} title @returns {ChangeColumn} */
  const timeColumn = (side, title) => ({
    id: side, title, order: row => row[side][0], margin: row => row[side],
    show: row => (row[side][0] ? asTime(row[side][0]) : row[`launches_${side}`] ? "never timed" : "–"),
  });
  /** @param {"launches_before" | "launches_after"} id @param {string} title @returns {ChangeColumn} */
  const launchColumn = (id, title) => ({ id, title, show: row => asCount(row[id]), order: row => row[id] });
  /** @type {ChangeColumn[]} */
  const columns = [
    { id: "name", title: "Kernel", show: row => frameLabel(diffData.frames[row.frame], byId("diff-whole").checked) },
    { id: "word", title: "Verdict", show: row => row.word, order: row => WORDS.indexOf(row.word) },
    { id: "change", title: "Change", show: row => asChange(row.before[0], row.after[0]),
      order: row => (isCompared(row) ? row.after[0] / (row.before[0] || 1e-9) : 1) },
    { id: "effect", title: "Effect", show: row => (isCompared(row) ? asSignedTime(row.impact) : ""), order: row => row.impact },
    timeColumn("before", "Before"),
    timeColumn("after", "After"),
    launchColumn("launches_before", "Launches before"),
    launchColumn("launches_after", "Launches after"),
  ];

  /**
   * The address has a column's id, with a minus if it descends.
   * @param {ChangeColumn} column
   */
  function sortBy({ id, order }) {
    const [first, second] = order ? [`-${id}`, id] : [id, `-${id}`];
    address.set({ sort: address.get("sort") === first ? second : first });
  }

  /**
   * Without a column, the order is that of the text: sure changes, largest first.
   * @param {KernelChange[]} rows
   */
  function sort(rows) {
    const asked = address.get("sort"), sign = asked.startsWith("-") ? -1 : 1;
    const column = columns.find(({ id }) => id === asked.replace(/^-/, ""));

    columns.forEach((each, i) => {
      const heading = byId("diff-columns").children[i];
      if (each === column) heading.setAttribute("aria-sort", sign < 0 ? "descending" : "ascending");
      else heading.removeAttribute("aria-sort");
    });
    if (!column) return;

    const { order, show } = column, collator = new Intl.Collator("en", { numeric: true });
    rows.sort((a, b) => sign * (order ? order(a) - order(b) : collator.compare(show(a), show(b))));
  }

  /** @param {KernelChange} row */
  function addRow(row) {
    const line = add(byId("diff-rows"), "tr");

    for (const { id, show, margin } of columns) {
      const cell = add(line, "td");

      add(cell, "span", show(row));
      cell.className = `diff-${id}`;
      if (id === "word" && hasChanged(row)) cell.classList.add(row.word);
      if (margin && margin(row)[0]) add(cell, "small", ` ${asPlusMinus(margin(row))}`);
    }
  }

  /** @param {DiffPart} part @param {number} matching how many kernels the search leaves */
  function whyEmpty(part, matching) {
    const matches = searchMatcher(), term = `"${searchText()}"`;

    if (!part.kernels.length) return "Neither recording has a kernel to compare; the notes above may say why.";
    if (matching && !matches) return 'No kernel changed by more than its interval. Clear "Only those that changed" to see them all.';
    if (matching) return `None of the ${asCount(matching)} matching ${term} changed. Clear "Only those that changed" to see them.`;
    if (matches && part.paths.some(path => path.slice(2).some(matches)))
      return `No kernel's name has ${term}. Code that launches kernels does: see the flame graph.`;
    if (matches && diffData.parts[0].kernels.some(row => matches(row.frame)))
      return `No kernel of ${part.label} ${part.value} has ${term} in its name. One of another process does.`;
    return `No kernel's name has ${term}.`;
  }

  byId("diff-all").onclick = () => {
    address.set({ rows: "all" });
    byId("diff-scroll").focus();
  };
  for (const column of columns) {
    const heading = add(byId("diff-columns"), "th");
    heading.className = `diff-${column.id}`;
    add(heading, "button", column.title).onclick = () => sortBy(column);
  }

  return (/** @type {DiffPart} */ part) => {
    const matches = searchMatcher();
    const matching = part.kernels.filter(row => !matches || matches(row.frame));
    const rows = matching.filter(row => !byId("diff-changed").checked || hasChanged(row));

    sort(rows);
    byId("diff-rows").replaceChildren();
    const shown = address.get("rows") === "all" ? rows : rows.slice(0, FIRST_ROWS);
    shown.forEach(addRow);
    byId("diff-all").hidden = shown.length === rows.length;
    byId("diff-all").textContent = `Show all ${asCount(rows.length)}`;
    byId("diff-counts").textContent = part.counts.trim();
    byId("diff-meaning").textContent =
      `${MEANINGS[part.measure]} A kernel has changed if its two 95% intervals (±) do not meet.`;
    byId("diff-shown").textContent =
      shown.length < part.kernels.length ? `Showing ${asCount(shown.length)} of ${asCount(part.kernels.length)}` : "";
    byId("diff-no-rows").hidden = rows.length > 0;
    byId("diff-no-rows").replaceChildren();
    if (!rows.length) add(byId("diff-no-rows"), "span", whyEmpty(part, matching.length));
  };
}
