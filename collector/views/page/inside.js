// Shows the inside of the kernel that was clicked: occupancy, stall reasons and hottest lines.
/* global report, byId, add, asCount, asPercent, nameOf, plainTable, describeCounters */
/* exported showInside */
"use strict";

/**
 * @typedef {{samples: number, reason: string, meaning: string}} Sampled
 * @typedef {{occupancy?: {share: number, limit: string, blocks: number, waves: number,
 *     partition_multiprocessors?: number},
 *     counters?: Counters, pc_samples?: number, stalls?: (Sampled & {cure: string})[],
 *     hot_spots?: (Sampled & {file?: string, line?: number, offset?: number})[]}} Inside
 */

/** @param {string} name @param {string} [group] */
function showInside(name, group) {
  const kernel = report.kernels.find(each => each.name === name && (!group || each.group === group));
  const panel = byId("inside");
  if (!kernel) return;
  const { occupancy, pc_samples: samples = 0, stalls = [], hot_spots: spots = [] } = kernel;

  panel.hidden = false;
  panel.replaceChildren();
  add(panel, "button", "Close").onclick = () => { panel.hidden = true; };
  add(panel, "h2", `Inside ${nameOf(kernel)}`);
  if (occupancy) {
    const partition = occupancy.partition_multiprocessors;
    add(panel, "p", `Theoretical occupancy ${asPercent(occupancy.share, 1)}` +
      `${occupancy.limit && ", limited by " + occupancy.limit}; blocks on a multiprocessor: ` +
      `${occupancy.blocks}. The grid fills ${partition ? `its partition of ${partition} multiprocessors` : "the GPU"} ` +
      `${occupancy.waves < 10 ? occupancy.waves.toPrecision(2) : asCount(occupancy.waves)} times.`);
  }
  if (kernel.counters) add(panel, "p", describeCounters(kernel.counters));
  add(panel, "p", samples ? `${asCount(samples)} PC samples.` : "It has no PC samples; gputap record --pc takes them.");
  if (!samples) return;
  plainTable(panel, ["Share", "Reason", "Its warps were"], stalls.filter(stall => stall.samples >= samples / 100)
    .map(stall => [asPercent(stall.samples, samples), stall.reason, `${stall.meaning}. ${stall.cure}`]));
  plainTable(panel, ["Share", "Mostly", spots[0].line ? "Hottest lines" : "Hottest offsets"], spots.slice(0, 8).map(spot =>
    [asPercent(spot.samples, samples), spot.reason,
     spot.line ? `${spot.file}:${spot.line}` : `+0x${(spot.offset || 0).toString(16)}`]));
}
