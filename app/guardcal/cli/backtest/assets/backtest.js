
// Each plot has a line for each rule. Times are days since 1970 on the report's wall clock.
(() => {
  const iso = (day) => new Date(Math.round(day * 86400) * 1000).toISOString();
  const LABELS = {
    day: (day) => iso(day).slice(0, 10),
    hour: (hour) => `${String(hour).padStart(2, "0")}:00`,
    time: (day) => iso(day).slice(0, 16).replace("T", " "),
  };
  const RULES = [["first", "circle"], ["second", "rectRot"], ["muted", "rect"]];

  function datasets(plot, [from, to]) {
    const lines = plot.series.map(({ label, points }, place) => ({
      label,
      data: points,
      borderColor: colour(RULES[place][0]),
      backgroundColor: colour(RULES[place][0]),
      borderWidth: place ? 1.25 : 2,
      pointStyle: RULES[place][1],
      pointRadius: plot.x === "time" || points.length > 62 ? 0 : 3,
      stepped: plot.x === "time",
      clip: false,
    }));
    if (!plot.line) return lines;
    const level = {
      label: plot.line.label,
      data: [from, to].map((x) => ({ x, y: plot.line.value })),
      borderColor: colour("text"),
      borderWidth: 1,
      borderDash: [4, 4],
      pointStyle: "line",
      pointRadius: 0,
    };
    return [...lines, level];
  }

  const backdrop = (plot) => ({
    id: "backdrop",
    beforeDatasetsDraw({ ctx, chartArea, scales }) {
      const at = (x) => scales.x.getPixelForValue(x);
      ctx.save();
      ctx.fillStyle = colour("alarm");
      for (const x of plot.marks ?? []) {
        ctx.fill(new Path2D(`M${at(x)} ${chartArea.bottom - 9}l5 9h-10z`));
      }
      ctx.globalAlpha = 0.18;
      ctx.fillStyle = colour("second");
      for (const [from, to] of plot.shaded ?? []) {
        ctx.fillRect(at(from), chartArea.top, at(to) - at(from), chartArea.height);
      }
      ctx.restore();
    },
  });

  function draw(canvas, plot) {
    const xs = plot.series[0].points.map((point) => point.x);
    const days = xs.length > 1 ? [xs[0], xs.at(-1)] : [xs[0] - 1, xs[0] + 1];
    const range = plot.range ?? (plot.x === "hour" ? [0, 23] : days);
    const shares = plot.x !== "time";
    const whole = shares || range[1] - range[0] > 3;
    const tick = LABELS[plot.x === "time" && whole ? "day" : plot.x];
    new Chart(canvas, {
      type: "line",
      data: { datasets: datasets(plot, range) },
      plugins: [backdrop(plot)],
      options: {
        animation: false,
        maintainAspectRatio: false,
        interaction: { mode: "nearest", intersect: false },
        scales: {
          x: {
            type: "linear",
            min: range[0],
            max: range[1],
            ticks: { callback: tick, maxRotation: 0, autoSkipPadding: 16, includeBounds: false, ...(whole && { precision: 0 }) },
            grid: { display: false },
          },
          y: { beginAtZero: shares, ticks: shares ? { callback: percent } : {}, grid: { color: colour("rule") } },
        },
        plugins: {
          legend: { align: "end", labels: { usePointStyle: true, boxHeight: 7 } },
          tooltip: {
            callbacks: {
              title: ([item]) => LABELS[plot.x](item.raw.x),
              label: ({ raw, dataset }) => `${dataset.label}: ${shares ? percent(raw.y) : raw.y}`,
            },
          },
        },
      },
    });
  }

  drawPlots(draw);
})();
