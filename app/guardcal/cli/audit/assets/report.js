
// Each plot has a row per detector: a dot for the estimate and a line for its interval.
(() => {
  const shortened = (name, most) => (name.length > most ? `…${name.slice(1 - most)}` : name);

  function seriesDatasets(series, place, plot, names) {
    const ink = colour(place ? "second" : "first");
    const offset = (place - (plot.series.length - 1) / 2) * 0.3;
    const row = (point) => names.indexOf(point.name) + offset;
    const style = { borderColor: ink, backgroundColor: ink, clip: false, yAxisID: "y" };
    const ends = (p) => [p.low, p.high, NaN].map((x) => ({ x, y: row(p) }));
    return [
      {
        ...style,
        label: series.label,
        pointStyle: place ? "rectRot" : "circle",
        pointRadius: 4.5,
        data: series.points.map((point) => ({ ...point, x: point.value, y: row(point) })),
      },
      { ...style, showLine: true, pointRadius: 0, borderWidth: 2, data: series.points.flatMap(ends) },
    ];
  }

  function lineDataset(line, rows) {
    return {
      label: line.label,
      yAxisID: "y",
      showLine: true,
      pointRadius: 0,
      pointStyle: "line",
      borderColor: colour("muted"),
      borderWidth: 1.5,
      borderDash: [4, 4],
      data: [-0.5, rows - 0.5].map((y) => ({ x: line.value, y })),
    };
  }

  function draw(canvas, plot) {
    const names = [...new Set(plot.series.flatMap((s) => s.points.map((point) => point.name)))];
    const datasets = plot.series.flatMap((s, place) => seriesDatasets(s, place, plot, names));
    if (plot.line) datasets.push(lineDataset(plot.line, names.length));
    canvas.parentElement.style.height = `${100 + 32 * names.length}px`;
    new Chart(canvas, {
      type: "scatter",
      data: { datasets },
      options: {
        animation: false,
        maintainAspectRatio: false,
        layout: { padding: { right: 8 } },
        scales: {
          x: {
            min: 0,
            title: { display: true, text: plot.axis },
            ticks: { callback: percent, maxRotation: 0, maxTicksLimit: 6 },
            grid: { color: colour("rule") },
          },
          y: {
            reverse: true,
            min: -0.5,
            max: names.length - 0.5,
            afterBuildTicks: (axis) => (axis.ticks = names.map((_, value) => ({ value }))),
            ticks: {
              autoSkip: false,
              color: colour("text"),
              callback(row) {
                return shortened(names[row], Math.floor(this.chart.width / 14));
              },
            },
            // Chart.js gives this axis a quarter of the width at most, and clips names beyond it.
            afterFit(axis) {
              const { ctx } = axis.chart;
              ctx.font = `${Chart.defaults.font.size}px ${Chart.defaults.font.family}`;
              axis.width = 16 + Math.max(...axis.ticks.map(({ label }) => ctx.measureText(label).width));
            },
            grid: { display: false },
          },
          rowBorders: {
            axis: "y",
            type: "linear",
            position: "right",
            min: 0,
            max: names.length,
            afterBuildTicks: (axis) => (axis.ticks = names.map((_, row) => ({ value: row + 1 }))),
            ticks: { display: false, autoSkip: false },
            grid: { color: colour("rule"), drawTicks: false },
            border: { display: false },
          },
        },
        plugins: {
          legend: {
            align: "end",
            onClick: null,
            labels: { usePointStyle: true, boxHeight: 7, filter: (item) => item.text },
          },
          tooltip: {
            filter: ({ raw }) => "name" in raw,
            callbacks: {
              title: (items) => items[0]?.raw.name,
              label: ({ raw, dataset }) =>
                `${dataset.label}: ${percent(raw.value)} [${percent(raw.low)} to ${percent(raw.high)}]`,
            },
          },
        },
      },
    });
  }

  drawPlots(draw);
})();
