// Draws the findings, each with links to the views that show its evidence.
/* global VIEWS, add, addFacts, addLink, addNote, addSection, addStyled, asCount, asSource, drawSome, inScope */
/* global kernelChoice, kernelNamed, kernelTitle, processTitle, report, scope */
/* exported drawFindings */
"use strict";

/**
 * @typedef {Owner & {id: string, cause: string | null, repeats: number, is_repeat: boolean, device: number,
 *     title: string, evidence: string, cure: string, gain: string, kernel: string | null,
 *     range: string | null, source: Source}} Finding
 */

const VIEW_OF_FINDING = new Map([
  ["straggler", "ranks"],
  ["stuck", "hangs"],
  ["throttled", "hardware"],
  ["out-of-memory", "memory"],
  ["memory-growth", "memory"],
]);

/** A finding that several processes share is listed once, with the count of the others that are shown. */
function findingsInScope() {
  if (!scope().isNarrowed) return report.findings.filter(finding => !finding.is_repeat);
  /** @type {Map<string, Finding>} */
  const kinds = new Map();

  return inScope(report.findings).flatMap(finding => {
    const kind = JSON.stringify([finding.id, finding.cause, finding.source]),
      first = kinds.get(kind);
    if (first && finding.is_repeat) {
      first.repeats++;
      return [];
    }
    const own = { ...finding, repeats: 0 };
    kinds.set(kind, own);
    return [own];
  });
}

/** @param {Element} parent @param {Finding} finding */
function addFindingLinks(parent, finding) {
  const links = addStyled(parent, "p", "links"),
    line = asSource(finding.source);
  const own = VIEW_OF_FINDING.get(finding.id);

  for (const { id, title } of VIEWS.filter(view => view.isThere())) {
    if (id === own) addLink(links, title, { view: id });
    if (!own && id === "idle")
      addLink(links, line ? `${line} in idle time` : title, { view: id, search: line });
    if (!own && id === "timeline") addLink(links, title, { view: id });
  }
  if (finding.kernel && kernelNamed(finding.kernel))
    addLink(links, "The kernel", kernelChoice(finding.kernel));
}

/** @param {Element} parent @param {Finding} finding */
function drawFinding(parent, finding) {
  const card = add(parent, "article");
  const owners = processTitle(finding) + (finding.repeats ? ` and ${asCount(finding.repeats)} more` : "");
  const where = [
    `GPU ${finding.device} in ${owners}`,
    asSource(finding.source) || (finding.range && `range ${finding.range}`),
    finding.kernel && kernelTitle(finding.kernel),
  ];

  add(add(card, "h3", finding.title + " "), "code", finding.id);
  addFacts(card, [
    ["Where", where.filter(Boolean).join(", ")],
    ["Evidence", finding.evidence],
    ["Cure", finding.cure],
    ["Gain", finding.gain],
  ]);
  addFindingLinks(card, finding);
}

/** @param {Element} parent @param {number} most */
function drawFindings(parent, most) {
  const section = addSection(parent, "findings", "Findings");
  const findings = findingsInScope(),
    unknowns = inScope(report.unexplained);

  if (!findings.length) addNote(section, scope().isNarrowed ? `None in ${scope().title}.` : "None.");
  drawSome(section, "findings", findings, most, finding => drawFinding(section, finding));
  drawSome(section, "unknowns", unknowns, most, unknown =>
    add(
      section,
      "p",
      `Not known: what would keep the GPU of ${processTitle(unknown)} busy. ${unknown.evidence}`,
    ),
  );
}
