// Draws each figure that charts.py made. One is drawn at a time, so that the page stays usable meanwhile.
"use strict";

(async () => {
  for (const chart of document.querySelectorAll(".chart")) {
    await new Promise((resolve) => setTimeout(resolve));
    const { data, layout } = JSON.parse(chart.nextElementSibling.textContent);
    await Plotly.newPlot(chart, data, layout, { responsive: true, displayModeBar: false });
  }
})();
