// What the reports' plots share. A report's own script calls drawPlots with its way to draw one.
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const percent = (share) => `${Number((share * 100).toPrecision(3))}%`;

function drawPlots(draw) {
  // A canvas is printed as it was last drawn, so paper's width and colours are put on first.
  function drawAll({ type } = {}) {
    document.documentElement.classList.toggle("paper", type === "beforeprint");
    Chart.defaults.color = colour("muted");
    Chart.defaults.font.family = "system-ui, sans-serif";
    for (const canvas of document.querySelectorAll("canvas[data-plot]")) {
      Chart.getChart(canvas)?.destroy();
      draw(canvas, JSON.parse(canvas.dataset.plot));
    }
  }

  drawAll();
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
    if (!document.documentElement.classList.contains("paper")) drawAll();
  });
  addEventListener("beforeprint", drawAll);
  addEventListener("afterprint", drawAll);
}
