// Draws each canvas's data-plot, which plot.py describes. Colours come from the style sheet.
"use strict";

const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const faded = (name, alpha) => Chart.helpers.color(theme(name)).alpha(alpha).rgbString();

// Many markers would hide the line that joins them.
const marker = (radius) => (point) => (point.raw?.tip && point.dataset.data.length < 50 ? radius : 0);

const looks = () => ({
  baseline: { colour: "muted", stepped: "middle", borderWidth: 0, clip: 0, order: 1, fill: "origin", backgroundColor: faded("muted", 0.3) },
  current: { colour: "first", stepped: "middle", clip: { left: 0, right: 0, top: 2, bottom: 1 } },
  median: { colour: "first", pointStyle: "circle", pointRadius: marker(2.5) },
  p99: { colour: "second", pointStyle: "triangle", pointRadius: marker(3.5) },
  threshold: { colour: "text", stepped: "before", segment: { borderDash: (part) => (part.p0.raw.dotted ? [2, 3] : undefined) } },
  fpr: { colour: "third", pointStyle: "rect", pointRadius: marker(3) },
  volume: { colour: "muted", stepped: "before", borderWidth: 0, fill: "origin", backgroundColor: faded("muted", 0.35) },
  budget: { colour: "text", borderDash: [7, 4], borderWidth: 1.5 },
});

function datasets({ role, points }) {
  const { colour, ...look } = looks()[role];
  const line = { label: role, data: points, borderColor: theme(colour), backgroundColor: theme(colour), borderWidth: 2, pointRadius: 0, ...look };
  if (!points.some((point) => point.band)) return [line];
  const edge = (side) => ({ data: points.map(({ x, band }) => ({ x, y: band?.[side] ?? null })), borderWidth: 0, pointRadius: 0, pointHoverRadius: 0, order: 1 });
  return [line, edge(0), { ...edge(1), fill: "-1", backgroundColor: faded(colour, 0.16) }];
}

function scale(ticks, more) {
  const labels = new Map(ticks);
  return {
    type: "linear",
    min: 0,
    max: 1,
    afterBuildTicks: (axis) => (axis.ticks = ticks.map(([value]) => ({ value }))),
    grid: { color: theme("rule"), drawTicks: false },
    border: { display: false },
    ...more,
    ticks: { callback: (value) => labels.get(value).split("\n"), color: theme("muted"), padding: 6, maxRotation: 0, autoSkipPadding: 8, ...more.ticks },
  };
}

function vertical({ ctx, chartArea }, x, colour, width, dash) {
  Object.assign(ctx, { strokeStyle: theme(colour), lineWidth: width });
  ctx.setLineDash(dash);
  ctx.beginPath();
  ctx.moveTo(x, chartArea.top);
  ctx.lineTo(x, chartArea.bottom);
  ctx.stroke();
}

function drawMarks(chart, marks, numbered) {
  const { ctx, chartArea } = chart;
  let free = 0;
  marks.forEach((mark, index) => {
    const x = chart.scales.x.getPixelForValue(mark.x);
    vertical(chart, x, "muted", 1, [3, 3]);
    if (!numbered) return;
    const centre = Math.max(x, free);
    free = centre + 17;
    ctx.fillStyle = theme("text");
    ctx.beginPath();
    ctx.arc(centre, chartArea.top - 10, 8, 0, 2 * Math.PI);
    ctx.fill();
    Object.assign(ctx, { fillStyle: theme("card"), textAlign: "center" });
    ctx.fillText(index + 1, centre, chartArea.top - 9.5);
  });
}

function drawWithheld(chart, ranges) {
  const { ctx, chartArea } = chart;
  for (const [start, end, why] of ranges) {
    const [left, right] = [start, end].map((x) => chart.scales.x.getPixelForValue(x));
    ctx.fillStyle = faded("critical", 0.09);
    ctx.fillRect(left, chartArea.top, right - left, chartArea.height);
    Object.assign(ctx, { fillStyle: theme("critical"), textAlign: "center" });
    if (ctx.measureText(why).width < right - left) ctx.fillText(why, (left + right) / 2, chartArea.bottom - 12);
  }
}

function drawCutoff(chart, { x: place, label, flag }) {
  const { ctx, chartArea } = chart;
  const x = chart.scales.x.getPixelForValue(place);
  const above = flag === "above";
  ctx.fillStyle = faded("critical", 0.08);
  ctx.fillRect(x, chartArea.top, (above ? chartArea.right : chartArea.left) - x, chartArea.height);
  vertical(chart, x, "text", 2, []);
  const text = above ? `${label}, flags →` : `← ${label}, flags`;
  const half = ctx.measureText(text).width / 2;
  Object.assign(ctx, { fillStyle: theme("text"), textAlign: "center" });
  ctx.fillText(text, Math.min(Math.max(x, half), chart.width - half), chartArea.top - 10);
}

function draw(canvas) {
  const plot = JSON.parse(canvas.dataset.plot);
  const underPlot = canvas.parentElement.classList.contains("short");
  const annotations = {
    id: "annotations",
    afterDatasetsDraw(chart) {
      chart.ctx.save();
      Object.assign(chart.ctx, { font: `600 11px ${Chart.defaults.font.family}`, textBaseline: "middle" });
      drawWithheld(chart, plot.withheld);
      drawMarks(chart, plot.marks, !underPlot);
      if (plot.cutoff) drawCutoff(chart, plot.cutoff);
      chart.ctx.restore();
    },
  };
  // The lower plots take the margin of the one above them, so that their times line up.
  const aligned = (axis) => (axis.width = Chart.getChart("quantiles").scales.y.width);
  const roomy = (axis) => (axis.width = Math.max(axis.width, 48));
  Chart.getChart(canvas)?.destroy();
  new Chart(canvas, {
    type: "line",
    data: { datasets: plot.series.flatMap(datasets) },
    plugins: [annotations],
    options: {
      animation: false,
      maintainAspectRatio: false,
      layout: { autoPadding: false, padding: { top: underPlot ? 8 : 22, right: 9 } },
      interaction: { mode: plot.y_ticks.length ? "nearestTip" : "index", intersect: false },
      scales: {
        x: scale(plot.x_ticks, { ticks: plot.y_ticks.length ? { align: plot.x_ticks[0]?.[0] === 0 ? "inner" : "center", autoSkipPadding: 24 } : {} }),
        y: scale(plot.y_ticks, { display: plot.y_ticks.length > 0, afterFit: underPlot ? aligned : plot.y_ticks.length ? roomy : undefined }),
      },
      plugins: {
        legend: { display: false },
        tooltip: {
          displayColors: false,
          callbacks: { title: () => "", label: (item) => item.raw.tip.split("\n") },
        },
      },
    },
  });
}

// Chart.js's own "nearest" would pick the edge of a band, which has nothing to say.
Chart.Interaction.modes.nearestTip = (chart, { x, y }) => {
  const distance = ({ element }) => Math.hypot(element.x - x, element.y - y);
  return chart.data.datasets
    .flatMap(({ data }, datasetIndex) =>
      data.flatMap(({ tip }, index) => (tip ? [{ datasetIndex, index, element: chart.getDatasetMeta(datasetIndex).data[index] }] : [])),
    )
    .sort((one, other) => distance(one) - distance(other))
    .slice(0, 1);
};

const drawAll = () => document.querySelectorAll("canvas[data-plot]").forEach(draw);

Object.assign(Chart.defaults.font, { family: getComputedStyle(document.body).fontFamily, size: 11 });
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
drawAll();
