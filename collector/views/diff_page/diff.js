// Draws the diff's page: the verdict, and the controls, whose state is all in the address.
/* global address, isOn, byId, add, visible, asTime, diffData, asPlusMinus, startChangeTable, startChangeFlame */
/* exported startDiff */
"use strict";

function startDiff() {
  const FIGURES = { step: "Mean step", total: "GPU time", mean: "GPU time, had the launches been as many as before" };
  const [whole, ...parts] = diffData.parts;
  const drawTable = startChangeTable(), drawFlame = startChangeFlame();
  /** Each box's name in the address, and whether it is ticked if that has none. */
  const boxes = Object.entries({
    whole: diffData.full_names,
    changed: false,
    inverted: false,
    native: !diffData.frames.some(frame => frame.kind === "python"),
  });

  /** @param {DiffPart} part */
  const keyOf = ({ label, value }) => label && `${label}:${value}`;
  /** @param {string} text */
  const inOneLine = text => text.trim().replace(/\n/g, " ");

  /** @param {DiffPart} part */
  function drawVerdicts(part) {
    const { sides: [before, after], label, value } = part;

    document.title = visible(`gputap diff: ${before.title} → ${after.title}${label && `, ${label} ${value}`}` +
      (before.simulated || after.simulated ? " (simulated)" : ""));
    byId("diff-title").textContent = document.title;
    byId("diff-verdicts").replaceChildren();
    for (const verdict of part.verdicts) {
      const card = add(byId("diff-verdicts"), "div");

      add(add(card, "p"), verdict.of || part.measure !== "step" ? "strong" : "span", inOneLine(verdict.text));
      if (!verdict.of) continue;

      const [from, to] = [verdict.before, verdict.after].map(each => `${asTime(each[0])} ${asPlusMinus(each)}`);
      card.className = verdict.word;
      add(card, "p", `${FIGURES[verdict.of]}: ${from} → ${to}, at 95%`).className = "faint";
    }
  }

  /**
   * A note that both sides have is shown once.
   * @param {DiffPart} part
   */
  function drawSides({ sides }) {
    const shared = sides[0].notes.filter(note => sides[1].notes.includes(note));

    byId("diff-sides").replaceChildren();
    sides.forEach(({ title, total, notes }, i) => {
      const column = add(byId("diff-sides"), "div"), line = add(column, "p");

      add(line, "strong", i ? "After: " : "Before: ");
      add(line, "span", `${title}: ${inOneLine(total)}`);
      for (const note of notes) if (!shared.includes(note)) add(column, "p", note).className = "diff-note";
    });
    for (const note of shared) add(byId("diff-sides"), "p", `Both: ${note}`).className = "diff-note diff-shared";
  }

  /** @param {boolean} isUnknown whether the address names a part that the page lacks */
  function drawNarrowing(isUnknown) {
    const label = diffData.too_many, option = label === "process" ? "NAME" : `${label}=VALUE`;
    const text = isUnknown ? `The two recordings do not share "${address.get("part")}", so all processes are shown.`
      : label ? `There are too many to choose one ${label} here. Use gputap diff --process ${option}.` : "";

    byId("diff-narrowing").textContent = visible(text);
    byId("diff-narrowing").hidden = !text;
  }

  function currentPart() {
    return parts.find(part => keyOf(part) === address.get("part")) || whole;
  }

  let drawnView = "";
  /** @type {(() => void) | undefined} */
  let showChosenFrame;

  function draw() {
    const part = currentPart();

    drawnView = address.href({ frame: null });
    if (byId("diff-search").value !== address.get("search")) byId("diff-search").value = address.get("search");
    byId("diff-part").value = keyOf(part);
    byId("diff-width").value = ["before", "after"].includes(address.get("width")) ? address.get("width") : "";
    for (const [name, usual] of boxes) byId(`diff-${name}`).checked = isOn(name, usual);
    drawVerdicts(part);
    drawSides(part);
    drawNarrowing(keyOf(part) !== address.get("part"));
    drawTable(part);
    showChosenFrame = drawFlame(part);
  }

  function connectControls() {
    byId("diff-search").oninput = () => address.set({ search: byId("diff-search").value }, "search");
    byId("diff-part").onchange = () => address.set({ part: byId("diff-part").value });
    byId("diff-width").onchange = () => address.set({ width: byId("diff-width").value });
    for (const [name, usual] of boxes) {
      const box = byId(`diff-${name}`);
      box.onchange = () => address.set({
        [name]: box.checked === usual ? null : box.checked ? "on" : "off",
        ...(name === "inverted" && { zoom: null, frame: null }),
      });
    }
    byId("diff-jump").onclick = () => {
      byId("flame").scrollIntoView();
      byId("flame").focus();
    };
  }

  parts.sort((a, b) => a.label.localeCompare(b.label) || a.value.localeCompare(b.value, "en", { numeric: true }));
  byId("diff-parts").hidden = !parts.length;
  for (const part of [whole, ...parts])
    add(byId("diff-part"), "option", part.label ? `${part.label} ${part.value}` : "all processes").setAttribute("value", keyOf(part));
  connectControls();
  address.watch(() => (showChosenFrame && drawnView === address.href({ frame: null }) ? showChosenFrame() : draw()));
  draw();

  addEventListener("resize", () => (showChosenFrame = drawFlame(currentPart())));
}
