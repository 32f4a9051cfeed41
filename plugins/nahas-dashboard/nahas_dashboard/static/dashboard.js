// Draws the charts, and keeps the regions of a page with `data-refresh` up to date.
import "./sortable.js";

const REFRESH_MILLISECONDS = 2000;
const darkScheme = matchMedia("(prefers-color-scheme: dark)");
// The reports' colors, and their replacements on a dark background.
const DARK_COLORS = {
  "#2b5d8c": "#7db4e6", "#d9600f": "#f58b42", "#1b7f4b": "#4cc38a",
  "#f9e4d6": "#2e241f", "#f3cdb4": "#453022", "#efbb98": "#5c3c25", "#e69c68": "#7d4c28",
};
let plotlyLoaded;

function loadPlotly() {
  const script = Object.assign(document.createElement("script"), { src: new URL("charts.js", import.meta.url) });
  return new Promise((resolve) => document.head.append(Object.assign(script, { onload: resolve })));
}

async function drawCharts(root) {
  for (const source of root.querySelectorAll("script.figure")) {
    await (plotlyLoaded ??= loadPlotly());
    const { data, layout } = JSON.parse(source.textContent, (key, value) =>
      (darkScheme.matches && key.endsWith("color") && DARK_COLORS[value]) || value);
    const style = getComputedStyle(document.body);
    const axis = { gridcolor: style.borderColor, zerolinecolor: style.outlineColor, automargin: true };
    const chart = source.previousElementSibling;
    const isNew = !chart.data;
    await Plotly.react(chart, data, {
      margin: { t: 30, r: 16, b: 70, l: 72 },
      font: { family: style.fontFamily, color: style.color },
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      uirevision: "constant", // Keeps the reader's zoom when the data changes.
      ...layout,
      xaxis: { ...axis, ...layout.xaxis },
      yaxis: { ...axis, ...layout.yaxis },
    }, { responsive: true, displaylogo: false, showSendToCloud: false });
    const traceUrl = chart.closest("[data-trace-url]")?.dataset.traceUrl;
    if (isNew && traceUrl) chart.on("plotly_relayout", () => loadVisibleBars(chart, traceUrl));
  }
}

async function loadVisibleBars(chart, traceUrl) {
  const { autorange, range } = chart.layout.xaxis;
  const parseTime = (text) => Date.parse(`${text.replace(" ", "T")}${text.includes(":") ? "Z" : ""}`);
  const query = autorange ? "" : `&start=${parseTime(range[0])}&end=${parseTime(range[1])}`;
  chart.dataset.query = query;
  const response = await fetch(traceUrl + query);
  const { x, y } = await response.json();
  if (response.ok && chart.dataset.query === query) await Plotly.restyle(chart, { x: [x], y: [y] });
}

/** Replace the content of `region`, keeping its charts, focus, scroll offsets and open details. */
function replaceRegion(region, source) {
  const select = (root, selector) => [...root.querySelectorAll(selector)];
  const focusIndex = select(region, "a, summary").indexOf(document.activeElement);
  const openStates = select(region, "details").map((details) => details.open);
  const offsets = select(region, ".scroll").map((box) => [box.scrollLeft, box.scrollTop]);
  const charts = select(region, ".chart");
  region.replaceChildren(...source.childNodes);
  select(region, ".chart").forEach((chart, index) => charts[index] && chart.replaceWith(charts[index]));
  select(region, "details").forEach((details, index) => (details.open = openStates[index]));
  select(region, ".scroll").forEach((box, index) => box.scrollTo(...(offsets[index] ?? [0, 0])));
  select(region, "a, summary")[focusIndex]?.focus({ preventScroll: true });
  return drawCharts(region);
}

const findRegions = (root) => [...root.querySelectorAll("[data-region]")];
const serverHtml = new Map(findRegions(document).map((region) => [region.dataset.region, region.innerHTML]));

/** Apply the server's current page, and return whether it can still change. */
async function refreshPage() {
  const response = await fetch(location.href).catch(() => null);
  const html = response?.ok && (await response.text().catch(() => null));
  document.getElementById("offline").hidden = Boolean(html);
  if (!html) return true;
  const page = new DOMParser().parseFromString(html, "text/html");
  for (const source of findRegions(page)) {
    const name = source.dataset.region;
    if (serverHtml.get(name) === source.innerHTML) continue;
    serverHtml.set(name, source.innerHTML);
    await replaceRegion(document.querySelector(`[data-region="${name}"]`), source);
  }
  return "refresh" in page.body.dataset;
}

const selection = document.getElementById("selection");
if (selection) {
  const updateButton = () => {
    const runCount = selection.querySelectorAll(":checked").length;
    const textContent = runCount < 2 ? "Select runs to compare" : `Compare ${runCount} runs`;
    Object.assign(selection.querySelector("button"), { disabled: runCount < 2, textContent });
  };
  selection.addEventListener("change", updateButton);
  addEventListener("pageshow", updateButton);
  updateButton();
}

darkScheme.addEventListener("change", () => drawCharts(document));
await drawCharts(document);
let isRefreshed = "refresh" in document.body.dataset;
while (isRefreshed) {
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MILLISECONDS));
  if (!document.hidden) isRefreshed = await refreshPage();
}
