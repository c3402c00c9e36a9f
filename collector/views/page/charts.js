// Draws figures over time, with uPlot. All charts show the period that the address has.
/* global add, addNote, addStyled, addSwitch, colourOf, handleKey, isOn, spanControl, uPlot */
/* exported addChart, destroyCharts */
"use strict";

/**
 * @typedef {{key: string, title: string, colour: string, values: (number | null)[], isDashed?: boolean}} Line
 * @typedef {{id: string, label: string, times: number[], lines: Line[], top: number,
 *     format: (value: number) => string, noteAt?: (index: number) => string}} ChartSpec
 */

const CHART_HEIGHT = 220;
/** @type {{destroy: () => void}[]} */
const drawnCharts = [];

/** uPlot listens to the window until it is told to stop. */
function destroyCharts() {
  for (const chart of drawnCharts.splice(0)) chart.destroy();
}

/** @param {Line} line */
const isLineShown = line => isOn(`line-${line.key}`, true);

/**
 * The legend turns lines on and off. Returns the function that shows the values at one time in it.
 * @param {Element} parent @param {ChartSpec} spec
 */
function addChartLegend(parent, { id, times, lines, format, noteAt }) {
  const legend = addStyled(parent, "p", "chart-legend"),
    moment = add(legend, "span");
  const readings = lines.map(line => {
    const label = addSwitch(legend, `line-${line.key}`, `${line.title} `, {
      usual: true,
      id: `${id}-${line.key}`,
    });

    label.style.borderBottom = `3px ${line.isDashed ? "dashed" : "solid"} var(--${line.colour})`;
    return add(label, "strong");
  });
  const note = add(legend, "span");

  return (/** @type {number} */ index) => {
    moment.textContent = `At ${(times[index] / 1e9).toFixed(3)} s:`;
    note.textContent = noteAt ? noteAt(index) : "";
    lines.forEach(({ values }, i) => {
      const value = values[index];
      readings[i].textContent = value === null ? "not known" : format(value);
    });
  };
}

/** @param {ChartSpec} spec @param {Span} period @param {number} width */
function chartOptions({ lines, top, format }, period, width) {
  const rule = { stroke: colourOf("rule"), width: 1 };
  const axis = { stroke: colourOf("faint"), grid: rule, ticks: rule, font: "12px system-ui, sans-serif" };
  /** @param {(value: number) => string} word */
  const worded = word => (/** @type {unknown} */ _chart, /** @type {number[]} */ ticks) => ticks.map(word);

  return {
    width,
    height: CHART_HEIGHT,
    legend: { show: false },
    cursor: { y: false, drag: { setScale: false } },
    scales: {
      x: { time: false, range: [period.start / 1e9, period.end / 1e9] },
      y: { range: [0, 1.04 * top] },
    },
    axes: [
      { ...axis, size: 30, space: 80, values: worded(seconds => `${seconds} s`) },
      { ...axis, size: 64, values: worded(format) },
    ],
    series: [
      {},
      ...lines.map(line => ({
        stroke: colourOf(line.colour),
        width: 2,
        dash: line.isDashed ? [6, 6] : [],
        show: isLineShown(line),
        points: { size: 4, fill: colourOf(line.colour) },
      })),
    ],
  };
}

/** @param {Element} parent @param {ChartSpec} spec */
function addChart(parent, spec) {
  const { id, times, lines } = spec,
    extent = { start: times[0], end: times[times.length - 1] };
  if (!(extent.end > extent.start && spec.top > 0)) {
    addNote(parent, "There are too few readings for a chart.");
    return;
  }
  const control = spanControl("period", extent),
    period = control.get();
  const first = times.findIndex(ns => ns >= period.start),
    last = times.filter(ns => ns <= period.end).length - 1;

  control.addButtons(addStyled(parent, "div", "tools"), id);
  const box = Object.assign(addStyled(parent, "div", "chart"), { id, tabIndex: 0 });
  box.style.height = `${CHART_HEIGHT}px`; // now, since uPlot only takes its room a moment later
  const showValues = addChartLegend(parent, spec);
  const chart = new uPlot(
    {
      ...chartOptions(spec, period, box.clientWidth),
      hooks: {
        setCursor: [(/** @type {uPlot} */ { cursor }) => showValues(cursor.idx === null ? last : cursor.idx)],
        setSelect: [
          (/** @type {uPlot} */ { select, posToVal }) => {
            const [start, end] = [select.left, select.left + select.width].map(x => 1e9 * posToVal(x, "x"));
            if (select.width > 4) setTimeout(() => control.show({ start, end })); // once uPlot is done with the drag
          },
        ],
      },
    },
    [times.map(ns => ns / 1e9), ...lines.map(line => line.values)],
    box,
  );
  /** @param {number} index */
  const pointAt = index =>
    chart.setCursor({
      left: chart.valToPos(times[Math.max(first, Math.min(index, last))] / 1e9, "x"),
      top: 0,
    });
  const pointed = () => (chart.cursor.idx === null ? last : chart.cursor.idx);

  drawnCharts.push(chart);
  showValues(last);
  box.setAttribute("role", "application");
  box.setAttribute("aria-label", `${spec.label}. The arrow keys move through the readings.`);
  box.onkeydown = event =>
    handleKey(event, {
      ...control.keys,
      ArrowLeft: () => pointAt(pointed() - 1),
      ArrowRight: () => pointAt(pointed() + 1),
      Home: () => pointAt(first),
      End: () => pointAt(last),
    });
}
