// Draws each figure that charts.py made. Plotly is large, so it is loaded once the rest of the page is shown,
// and one chart is drawn at a time, so that the page stays usable meanwhile.
"use strict";

const plotly = document.createElement("script");
plotly.src = new URL("plotly.min.js", document.currentScript.src);

plotly.addEventListener("load", async () => {
  for (const chart of document.querySelectorAll(".chart")) {
    await new Promise((resolve) => setTimeout(resolve));
    const { data, layout } = JSON.parse(chart.nextElementSibling.textContent);
    await Plotly.newPlot(chart, data, layout, { responsive: true, displayModeBar: false });
    performance.mark("chart drawn");
  }
});

if (document.querySelector(".chart")) addEventListener("load", () => document.head.append(plotly));
