// Draws NVML's figures for each whole GPU: a table, and a chart over time. Also words a kernel's counters.
/* global report, byId, add, asTime, asCount, plainTable, processTitle */
/* exported drawGpus, describeCounters */
"use strict";

/**
 * @typedef {Record<string, number | null>} Figures
 * @typedef {{name: string, simulated: boolean, used_by: (Owner & {device: number})[], mean: Figures,
 *     peak: Figures, lowered_by: Figures, series: {end_ns: number[]} & Record<string, (number | null)[]>}} Gpu
 * @typedef {{bound_by: string, why_unknown: string | null} & Figures} Counters
 */

const MOST_GPU_CHARTS = 16;
// Each line's title, colour and figure, and the figure of which it is shown as a share.
const GPU_LINES = [
  ["Busy", "#8b949e", "busy_ratio"], ["SM", "#2da44e", "sm_ratio"], ["Tensor", "#a371f7", "tensor_ratio"],
  ["Bandwidth", "#218bff", "bandwidth_ratio"], ["Memory", "#1b9aaa", "memory_used_bytes", "memory_total_bytes"],
  ["Power", "#d18616", "power_watts", "power_limit_watts"], ["Clock", "#e5534b", "sm_clock_hertz", "max_sm_clock_hertz"],
];

/** @param {number | null} share */
const asShare = share => (share === null ? "not known" : `${Math.round(100 * share)}%`);
/** @param {Gpu} gpu */
const gpuTitle = ({ name, simulated, used_by: [user] }) =>
  `GPU ${user.device} in ${processTitle(user)}: ${name}${simulated ? " (simulated)" : ""}`;

/** @param {number | null} part @param {number | null} whole @param {number} size @param {string} unit */
function asPart(part, whole, size, unit) {
  if (part === null) return "not known";
  return `${asCount(part / size)}${whole === null ? "" : ` of ${asCount(whole / size)}`} ${unit}`;
}

/** @param {Gpu} gpu */
function gpuRow(gpu) {
  const { mean, peak } = gpu;

  return [
    ...[mean.busy_ratio, mean.sm_ratio, mean.tensor_ratio, mean.bandwidth_ratio].map(asShare),
    asPart(peak.memory_used_bytes, peak.memory_total_bytes, 1e6, "MB"),
    asPart(mean.power_watts, mean.power_limit_watts, 1, "W"),
    asPart(mean.sm_clock_hertz, peak.max_sm_clock_hertz, 1e6, "MHz"),
    asPart(peak.temperature_celsius, null, 1, "°C"),
    Object.entries(gpu.lowered_by).filter(([, share]) => share)
      .map(([cause, share]) => `${cause.replace("_", " ")} ${asShare(share)}`).join(", "),
    gpuTitle(gpu),
  ];
}

/** @param {Element} parent @param {string} tag @param {Record<string, string>} attributes */
function addShape(parent, tag, attributes) {
  const shape = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  return shape;
}

/**
 * The path breaks where a figure is not known.
 * @param {Gpu["series"]} series @param {string} part @param {string} [whole]
 */
function pathOf(series, part, whole) {
  const times = series.end_ns, length = times[times.length - 1] - times[0];
  const shares = series[part].map((value, i) => (value === null ? NaN : value) / (whole ? series[whole][i] || NaN : 1));

  return shares.map((share, i) => (isNaN(share) ? "" :
    `${isNaN(shares[i - 1]) ? "M" : "L"}${(1000 * (times[i] - times[0])) / length},${100 - 100 * share}`)).join("");
}

/** @param {Gpu} gpu */
function drawGpuChart(gpu) {
  const times = gpu.series.end_ns, first = times[0], last = times[times.length - 1];
  if (!(last > first)) return;
  const details = /** @type {HTMLDetailsElement} */ (add(byId("gpus"), "details"));

  details.open = gpu === report.gpus[0];
  add(details, "summary", `${gpuTitle(gpu)}, from ${asTime(first)} to ${asTime(last)}`);
  const legend = add(details, "p", "From 0 to 100% of the most that the GPU has:");
  const chart = addShape(details, "svg", { viewBox: "0 -4 1000 108", preserveAspectRatio: "none", role: "img",
                                           "aria-label": "The GPU's figures over time" });
  legend.className = "legend";
  addShape(chart, "path", { d: "M0,0H1000M0,50H1000M0,100H1000", class: "grid" });
  for (const [title, colour, part, whole] of GPU_LINES) {
    const d = pathOf(gpu.series, part, whole);
    if (!d) continue;
    addShape(chart, "path", { d, stroke: colour });
    add(legend, "span", title).style.borderBottom = `3px solid ${colour}`;
  }
}

function drawGpus() {
  byId("gpus").hidden = !report.gpus.length;
  plainTable(byId("gpu-table"), ["Busy", "SM", "Tensor", "Bandwidth", "Peak memory", "Power", "Clock", "Hottest",
                                 "Clock lowered by", "GPU"], report.gpus.map(gpuRow));
  report.gpus.slice(0, MOST_GPU_CHARTS).forEach(drawGpuChart);
}

/** @param {Counters} counters */
function describeCounters(counters) {
  if (counters.why_unknown) return `What bounds it is unknown: ${counters.why_unknown}.`;
  return `Bound by ${counters.bound_by.replace("neither", "neither compute nor memory")}. Of the GPU's peak: ` +
    `tensor ${asShare(counters.tensor_ratio)}, instructions ${asShare(counters.instruction_ratio)}, ` +
    `bandwidth ${asShare(counters.bandwidth_ratio)}, SM ${asShare(counters.sm_ratio)}. That covers ` +
    `${asShare(counters.measured_share)} of its time, and any process on the GPU that was not profiled.`;
}
