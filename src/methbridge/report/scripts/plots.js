// Charts as pl/chart.py describes them, drawn by plotly.js.

const INK = "#22272E", PIXELS = 1.4, MISSING = 255;
const ARRAYS = { uint8: Uint8Array, uint32: Uint32Array, float32: Float32Array, float64: Float64Array };
const SYMBOLS = { o: "circle", s: "square", "|": "line-ns-open" };

function fromBase64(text) {
  const characters = atob(text), bytes = new Uint8Array(characters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = characters.charCodeAt(at);
  return bytes;
}

function unpacked(id) {
  const stream = new Blob([fromBase64(document.getElementById(id).textContent)]).stream();
  return new Response(stream.pipeThrough(new DecompressionStream("gzip"))).text();
}

/** Texts, numbers, or a matrix of levels, whose `rows()` are worked out only when it is drawn. */
function decoded({ texts, dtype, bytes, columns, low, step }) {
  if (texts) return texts;
  const values = new ARRAYS[dtype](fromBase64(bytes).buffer);
  const row = (_, at) => Array.from(values.subarray(at * columns, (at + 1) * columns), (level) => (level === MISSING ? NaN : low + level * step));
  return columns === undefined ? values : { rows: () => Array.from({ length: values.length / columns }, row) };
}

const [content, stored] = (await unpacked("packed-data")).split("\n"), arrays = JSON.parse(stored).map(decoded);
const { charts, data } = JSON.parse(content, (_, value) => (value?.array === undefined ? value : arrays[value.array]));
const plotlyLoaded = unpacked("packed-plotly").then((source) => document.head.append(element("script", {}, source)));

/** plotly.js reads tags and links in text, so all text goes through this. */
const plain = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;").replaceAll("\n", "<br>");
const wrapped = (text, most) => plain(text.replace(new RegExp(`(?=.{${most + 1}})(.{1,${most}}) `, "g"), "$1\n"));

/** The rows of a matrix as one series, in which lines have gaps between the rows. */
function series({ kind, x, y, names }) {
  if (!y.rows) return { x, y, text: names?.map(plain) };
  const rows = y.rows(), places = x.rows?.(), gap = kind === "points" ? [] : [NaN];
  const told = (row, at) => [...row, ...gap].map((value) => plain(names[at]) + (gap.length ? "" : `: ${value.toFixed(2)}`));
  return { x: rows.flatMap((_, at) => [...(places?.[at] ?? x), ...gap]), y: rows.flatMap((row) => [...row, ...gap]), text: names && rows.flatMap(told) };
}

function cellsTrace({ y, names, rows, scale: [colours, zmin, zmax, title] }, isNarrow) {
  const z = y.rows(), isEachNamed = Array.isArray(names?.[0]);
  return {
    type: "heatmap", z, zmin, zmax, showscale: Boolean(title), hoverongaps: false,
    colorscale: colours.map((colour, at) => [at / (colours.length - 1), colour]),
    colorbar: { title: { text: plain(title), side: "right" }, thickness: isNarrow ? 6 : 12, len: 0.7, outlinewidth: 0, xpad: 2 },
    customdata: rows && z.map((each, at) => each.map(() => rows[at])),
    ...(names && { hoverinfo: "text", text: z.map((each, row) => each.map((value, at) => plain(isEachNamed ? names[row][at] : `${names[at]}: ${value.toFixed(2)}`))) }),
  };
}

/** `describe(row)` gives the text of a site of the marker table. */
function layerTrace(layer, describe, isNarrow) {
  const { kind, x, y, x_high, y_high, colour: color, label, size, dashed, rows, names, width, opacity, marker } = layer;
  const trace = { name: plain(label ?? ""), showlegend: Boolean(label), hoverinfo: names ? "text" : "skip", opacity, mode: "lines" };
  const line = { color, width: PIXELS * (kind === "curve" ? 1.3 : width), dash: dashed ? "dash" : "solid" };
  if (kind === "cells") return { ...trace, ...cellsTrace(layer, isNarrow) };
  if (kind === "rule") return { ...trace, line, x: [null], y: [null] };
  if (kind === "band") return { ...trace, x: [...x, ...[...x].reverse()], y: [...y, ...[...y_high].reverse()], fill: "toself", fillcolor: color, line: { width: 0 } };
  if (kind === "boxes") {
    const each = (value) => Array.from(x, (_, at) => value(at));
    const bars = { x: each((at) => (x[at] + x_high[at]) / 2), width: each((at) => x_high[at] - x[at]), base: [...y], y: each((at) => y_high[at] - y[at]) };
    return { ...trace, ...bars, type: "bar", marker: { color, line: { width: 0 } }, hovertext: names?.map(plain) };
  }
  const dots = { color, size: 1.5 * size, symbol: SYMBOLS[kind === "curve" && dashed ? "s" : marker], opacity };
  const style = {
    line: { line },
    curve: { line, marker: dots, mode: "lines+markers", cliponaxis: false, hoverinfo: "x+y+name" },
    points: { marker: dots, mode: "markers", opacity: 1 },
  }[kind];
  return { ...trace, ...series(layer), ...style, ...(rows && describe && { customdata: [...rows], text: Array.from(rows, describe), hoverinfo: "text" }) };
}

function axis({ title, limits, ticks, is_log, unit, has_line }, characters) {
  return {
    title: { text: wrapped(title, characters), standoff: 8 },
    type: is_log ? "log" : "linear",
    automargin: true, autotickangles: [0, -90], ticklabeloverflow: "allow", showgrid: false, zeroline: false, showline: has_line, linecolor: INK, ticks: has_line ? "outside" : "",
    ...(is_log && { dtick: 1 }),
    ...(limits && { range: limits.map((each) => (is_log && each ? Math.log10(each) : each)) }),
    ...(unit && { tickformat: unit === "percent" ? ".3~%" : ",d", nticks: characters < 60 && unit === "whole" ? 3 : 7 }),
    ...(ticks && { tickvals: ticks.map(([at]) => at), ticktext: ticks.map(([, text]) => plain(text)), tickfont: { size: ticks.length > 12 ? 10 : 11 } }),
  };
}

function annotation([x, y, text, side, offset, color], chart) {
  const [across, up] = offset ?? { left: [-4, 0], right: [4, 0], centre: [0, 0] }[side];
  return {
    x: chart.x.is_log ? Math.log10(x) : x, y, text: plain(text), font: { size: 11, color }, borderpad: 0, showarrow: Boolean(offset),
    xanchor: { left: "right", right: "left" }[side] ?? "center",
    ...(offset ? { ax: PIXELS * across, ay: -PIXELS * up, arrowhead: 0, arrowwidth: 0.7, arrowcolor: INK, standoff: 2, bgcolor: "#FFFFFFB0" } : { xshift: PIXELS * across }),
  };
}

function ruleShape({ x, y, colour: color, dashed }) {
  const ends = x.length ? { x0: x[0], x1: x[0], yref: "y domain", y0: 0, y1: 1 } : { y0: y[0], y1: y[0], xref: "x domain", x0: 0, x1: 1 };
  return { type: "line", ...ends, line: { color, width: 1, dash: dashed ? "dash" : "solid" } };
}

/** The traces and the layout of a chart that is so many pixels wide. */
function figure(chart, width, describe) {
  const { x, y, layers, labels, message, beside } = chart, isNarrow = width < 450;
  const traces = layers.map((layer) => layerTrace(layer, describe, isNarrow));
  traces.push(...(beside?.layers ?? []).map((layer) => ({ ...layerTrace(layer), xaxis: "x2" })));
  const annotations = labels.map((label) => annotation(label, chart));
  if (message) annotations.push({ text: wrapped(message, 36), xref: "paper", yref: "paper", x: 0.5, y: 0.5, showarrow: false });
  const layout = {
    xaxis: { ...axis(x, Math.floor(width / 9)), domain: [0, beside ? 0.8 : 1] },
    yaxis: axis(y, 45),
    ...(beside && { xaxis2: { ...axis(beside.x, 30), domain: [0.83, 1], anchor: "y", title: { text: plain(beside.x.title), font: { size: isNarrow ? 9 : 12 } } } }),
    annotations,
    shapes: layers.filter(({ kind }) => kind === "rule").map(ruleShape),
    barmode: "overlay",
    margin: { t: 16, r: beside && isNarrow ? 26 : 16, b: 24, l: 24 },
    font: { family: "system-ui, sans-serif", size: 12, color: INK },
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom", traceorder: "normal", font: { size: 11 } },
    hovermode: "closest",
    hoverlabel: { bgcolor: "#fff", font: { color: INK } },
    modebar: { orientation: "v" },
    // On a phone, a swipe over a plot has to scroll the page.
    dragmode: isNarrow ? false : "zoom",
  };
  return { data: traces, layout };
}

/** Saves the chart as it is zoomed, at the size of a paper's figure, and under a title that says what it shows. */
async function save(host, chart) {
  const [width, height] = chart.size.map((inches) => 100 * inches + 60), { data, layout } = figure(chart, width);
  for (const name of ["xaxis", "yaxis"]) layout[name].range = [...host.layout[name].range];
  const text = `${wrapped(chart.title, Math.floor(width / 8))}<br><sub>${plain(document.title)}</sub>`;
  Object.assign(layout, { title: { text, x: 0.01, y: 1, yanchor: "top", pad: { t: 24 }, font: { size: 14 } }, margin: { ...layout.margin, t: 120 } });
  const image = await Plotly.toImage({ data, layout }, { format: "svg", width, height, imageDataOnly: true });
  download(image, chart.title, "svg");
}

/** Labels were placed for a plot of the usual width. In a narrower one, those that overlap or stick out give way. */
function hideOverlaps(host) {
  const frame = host.querySelector(".nsewdrag").getBoundingClientRect(), kept = [];
  for (const label of host.querySelectorAll(".annotation:has(.annotation-arrow-g)")) {
    const box = label.querySelector(".bg").getBoundingClientRect();
    const overlaps = kept.some((other) => box.left < other.right && other.left < box.right && box.top < other.bottom - 2 && other.top < box.bottom - 2);
    label.style.visibility = overlaps || box.left < frame.left - 4 || box.right > frame.right + 16 ? "hidden" : (kept.push(box), "");
  }
}

async function drawChart(host, chart, describe) {
  await plotlyLoaded;
  // The buttons are listed, so that none can appear which sends the data anywhere.
  const modeBarButtons = [[{ name: "save", title: "Save as SVG", icon: Plotly.Icons.camera, click: () => save(host, chart) }, "zoom2d", "pan2d", "resetScale2d"]];
  // Beside long names, a plot keeps some room of its own, and a phone scrolls it sideways.
  const longest = Math.max(0, ...(chart.y.ticks ?? []).flatMap(([, text]) => text.split("\n").map((line) => line.length)));
  host.style.minWidth = `${6 * longest + (chart.layers[0]?.kind === "cells" ? 260 : 180)}px`;
  await Plotly.newPlot(host, { ...figure(chart, host.clientWidth, describe), config: { responsive: true, displaylogo: false, modeBarButtons } });
  hideOverlaps(host);
  host.on("plotly_afterplot", () => hideOverlaps(host));
  return host;
}

/** Draws the charts of the page. `choose(row)` answers a click on a site. */
async function drawCharts(describe, choose) {
  for (const host of document.querySelectorAll("[data-chart]")) {
    await drawChart(host, charts[host.dataset.chart], describe);
    host.on("plotly_click", ({ points: [{ customdata }] }) => choose?.(customdata));
    // The page answers clicks between plots.
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.dataset.ready = "";
}
