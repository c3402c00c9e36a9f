// Draws NVML's figures for each whole GPU: a table, and charts over time.
/* global addChart, addFold, addNote, addSection, addTable, asCount, drawSome, inScope, keyOf, processTitle */
/* global report, scope, sumOf */
/* exported drawHardware */
"use strict";

/**
 * @typedef {Record<string, number | null>} Figures
 * @typedef {{uuid: string, name: string, simulated: boolean, used_by: (Owner & {device: number})[],
 *     mean: Figures, peak: Figures, lowered_by: Figures,
 *     series: {end_ns: number[], lowered_by: (string | null)[]} & Record<string, (number | null)[]>}} Gpu
 */

const USUAL_GPUS = 16;
// Each line's title, colour and figure, and the figure of which it is shown as a share.
const GPU_LINES = [
  ["Busy", "grey", "busy_ratio"],
  ["SM", "green", "sm_ratio"],
  ["Tensor", "violet", "tensor_ratio"],
  ["Bandwidth", "blue", "bandwidth_ratio"],
  ["Memory", "teal", "memory_used_bytes", "memory_total_bytes"],
  ["Power", "orange", "power_watts", "power_limit_watts"],
  ["Clock", "red", "sm_clock_hertz", "max_sm_clock_hertz"],
];
const GPU_SHARES = [
  ["Busy", "busy_ratio", "the time in which any kernel ran"],
  ["SM", "sm_ratio", "the multiprocessors that had work"],
  ["Tensor", "tensor_ratio", "the time in which tensor cores worked"],
  ["Bandwidth", "bandwidth_ratio", "the memory bandwidth that was used"],
];
const CLOCK_CAUSES = new Map(
  Object.entries({
    thermal: "heat",
    power_brake: "the power brake",
    hardware: "a hardware slowdown",
    power_cap: "the power cap",
    sync_boost: "sync boost",
    setting: "a clock setting",
  }),
);

/** @param {number | null} share */
const asShare = share => (share === null ? "not known" : `${Math.round(100 * share)}%`);
/** @param {string} cause */
const asClockCause = cause => CLOCK_CAUSES.get(cause) || cause;

/** @param {Gpu} gpu */
function gpuTitle({ name, simulated, used_by: users }) {
  const [user] = inScope(users),
    others = users.length > 1 ? ` and ${asCount(users.length - 1)} more` : "";
  return `GPU ${user.device} in ${processTitle(user)}${others}: ${name}${simulated ? " (simulated)" : ""}`;
}

/**
 * @param {string} title @param {(gpu: Gpu) => (number | null)[]} pick a figure, and the most that it could be
 * @param {number} size of the unit @param {string} unit @returns {Column<Gpu>}
 */
const partColumn = (title, pick, size, unit) => ({
  title,
  order: gpu => pick(gpu)[0] || 0,
  text(gpu) {
    const [part, whole] = pick(gpu);
    return part === null
      ? "not known"
      : `${asCount(part / size)}${whole ? ` of ${asCount(whole / size)}` : ""} ${unit}`;
  },
});

/** @returns {Column<Gpu>[]} */
const gpuColumns = () => [
  { title: "GPU", text: gpuTitle, style: "wide" },
  ...GPU_SHARES.map(
    ([title, figure]) =>
      /** @type {Column<Gpu>} */ ({
        title,
        text: gpu => asShare(gpu.mean[figure]),
        order: gpu => gpu.mean[figure] || 0,
      }),
  ),
  partColumn("Peak memory", ({ peak }) => [peak.memory_used_bytes, peak.memory_total_bytes], 1e6, "MB"),
  partColumn("Power", ({ mean }) => [mean.power_watts, mean.power_limit_watts], 1, "W"),
  partColumn("Clock", ({ mean, peak }) => [mean.sm_clock_hertz, peak.max_sm_clock_hertz], 1e6, "MHz"),
  partColumn("Hottest", ({ peak }) => [peak.temperature_celsius], 1, "°C"),
  {
    title: "Clock lowered by",
    style: "text",
    hint: "And for what share of the time",
    order: gpu => sumOf(Object.values(gpu.lowered_by), share => share || 0),
    text: gpu =>
      Object.entries(gpu.lowered_by)
        .filter(([, share]) => share)
        .map(([cause, share]) => `${asClockCause(cause)} ${asShare(share)}`)
        .join(", "),
  },
];

/** @param {Element} parent @param {string} id @param {Gpu} gpu */
function drawGpuChart(parent, id, { series }) {
  const lines = GPU_LINES.map(([title, colour, part, whole]) => ({
    key: title.toLowerCase(),
    title,
    colour,
    isDashed: Boolean(whole),
    values: series[part].map((value, i) => {
      const most = whole ? series[whole][i] : 1;
      return value === null || !most ? null : value / most;
    }),
  })).filter(line => line.values.some(value => value !== null));

  addChart(parent, {
    id,
    label: "The GPU's figures over time, as shares of the most that it has",
    times: series.end_ns,
    lines,
    format: asShare,
    top: Math.max(1, ...lines.flatMap(line => line.values.map(value => value || 0))),
    noteAt: index =>
      series.lowered_by[index]
        ? `The clock was lowered by ${asClockCause(series.lowered_by[index] || "")}.`
        : "",
  });
}

/** @param {Element} parent */
function drawHardware(parent) {
  const section = addSection(parent, "gpus", "Whole GPUs"),
    rows = report.gpus.filter(gpu => inScope(gpu.used_by).length);

  addNote(
    section,
    (scope().isNarrowed
      ? `These are the GPUs that ${scope().title} used, but their figures cannot be narrowed. `
      : "") + "NVML counts every process on a GPU, whether it was profiled or not.",
  );
  const found = addTable(section, {
    id: "gpu-table",
    noun: "GPU",
    rows,
    columns: gpuColumns(),
    most: USUAL_GPUS,
    names: gpu => [gpuTitle(gpu), gpu.uuid],
  });
  if (!found.length) return;
  addNote(section, GPU_SHARES.map(([title, , meaning]) => `${title} is the share of ${meaning}.`).join(" "));
  const charts = addSection(parent, "gpu-charts", "Over time");
  addNote(charts, "Each line is a share of the most that the GPU has. Drag across a chart to zoom.");
  drawSome(charts, "gpu-charts", found, USUAL_GPUS, (gpu, index) => {
    const id = `gpu-${keyOf(gpu.uuid)}`;
    addFold(charts, id, gpuTitle(gpu), body => drawGpuChart(body, `${id}-chart`, gpu), !index);
  });
}
