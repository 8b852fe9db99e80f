// What every view shares.
"use strict";
const { colors, runs, bands, sweep, remedies, diagnoses, traced } = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const DASHES = ["solid", "dash", "dot", "dashdot"];
const SHADES = [[0, "#eaf5fc"], [1, "#4ba3dd"]];
const LOG = { type: "log", tickformat: "~g", minorloglabels: "complete" };
const UNIT = { range: [-0.03, 1.03] };

// Plotly reads tags in any label, so a user's text is escaped first.
const plain = (text) => String(text).replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const words = (name) => name.replaceAll("_", " ");
const percent = (value) => `${(100 * value).toFixed(1)}%`;
const count = (value) => value.toLocaleString("en");
const upright = (x, look) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: { width: 1, color: theme("ink"), ...look } });
const stripe = (x0, x1, fillcolor, opacity) => ({ type: "rect", x0, x1, yref: "paper", y0: 0, y1: 1, fillcolor, opacity, line: { width: 0 }, layer: "below" });
const extent = (values) => [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b), values[0] ?? 1));
// Places within a width of 1, by the golden ratio, so that dots of one column do not hide each other.
const spread = (index) => ((0.5 + index * 0.618) % 1) - 0.5;
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

// Fixed ranges leave a swipe to the page, which then scrolls.
function axis(text, more) {
  const title = { text: plain(text), standoff: 8 };
  return { title, automargin: true, zeroline: false, fixedrange: true, gridcolor: theme("rule"), ...more };
}

// Whole numbers at powers of ten, and at 2 and 5 times those if the range is short.
function logSteps(values) {
  const [low, high] = extent(values.filter((value) => value > 0));
  const factors = high / low < 100 ? [1, 2, 5] : [1];
  const tickvals = Array.from({ length: 12 }, (_, power) => factors.map((f) => f * 10 ** power)).flat();
  return { type: "log", tickvals, ticktext: tickvals.map(count) };
}

// The first styles differ in color, and later ones in their dashes too.
function styleOf(index) {
  const color = colors[index % colors.length];
  return { color: color === "#000000" ? theme("ink") : color, dash: DASHES[Math.floor(index / colors.length) % DASHES.length], width: 2 };
}

function line({ x, y }, name, index) {
  return { x, y, name: plain(name), mode: y.length > 1 ? "lines" : "markers", line: styleOf(index) };
}

// Legends are HTML, so that they wrap and never cover a curve.
function legend(id, names, styles = names.map((_, index) => styleOf(index))) {
  byId(id).replaceChildren(...names.map((name, index) => {
    const { color, dash } = styles[index];
    const pattern = { solid: "", dash: "7 4", dot: "2 3", dashdot: "7 3 2 3" }[dash];
    const entry = element("span");
    entry.innerHTML = `<svg width="24" height="4"><path d="M0 2h24" stroke="${color}" stroke-width="3" stroke-dasharray="${pattern}"/></svg>`;
    entry.append(name);
    return entry;
  }));
}

function draw(id, traces, layout, caption = "") {
  const base = {
    margin: { l: 50, r: 14, t: 10, b: 40 }, font: { size: 12, color: theme("ink") }, showlegend: false, dragmode: false,
    paper_bgcolor: theme("paper"), plot_bgcolor: theme("paper"), hoverlabel: { namelength: -1 },
  };
  byId(`${id}-caption`).textContent = caption;
  byId(id).setAttribute("aria-label", `Chart of ${layout.yaxis.title.text || "values"} against ${layout.xaxis.title.text}`);
  Plotly.react(id, traces, { ...base, ...layout }, { responsive: true, displayModeBar: false });
}

// Shows or hides an element. Its neighbors change width, which Plotly does not notice by itself.
function show(id, isShown) {
  if (byId(id).hidden === !isShown) return;
  byId(id).hidden = !isShown;
  requestAnimationFrame(() => window.dispatchEvent(new Event("resize")));
}

// A choice of one is no choice, and is hidden.
function fill(id, labels, selected = 0) {
  byId(id).replaceChildren(...labels.map((label, index) => new Option(label, index)));
  byId(id).value = Math.max(0, Math.min(selected, labels.length - 1));
  show(`${id}-label`, labels.length > 1);
}

function listSentences(id, sentences) {
  byId(id).replaceChildren(...sentences.map((textContent) => element("li", { textContent })));
}

// A view is drawn from its controls alone, so that they agree after Back and Forward too.
function listen(ids, update) {
  ids.forEach((id) => byId(id).addEventListener("input", update));
  addEventListener("pageshow", () => setTimeout(update));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", update);
  update();
}

function componentAxis({ title, components, labels }) {
  const range = [components[0] - 0.7, components.at(-1) + 0.7];
  return axis(title, labels ? { range, tickvals: components, ticktext: labels } : { range, dtick: components.length < 12 ? 1 : undefined });
}

// Each component's share of the power, beside its share of the dimensions.
function drawSpectrum(id, shares, along, isMarked, range, note = "") {
  const x = along.components;
  const bars = { type: "bar", name: "share", x, y: shares, marker: { color: isMarked.map((is) => (is ? colors[0] : theme("grey"))) } };
  const chance = {
    name: "chance", mode: "lines", line: { color: theme("ink"), width: 1 },
    x: x.flatMap((k) => [k - 0.5, k + 0.5, null]), y: along.chance.flatMap((share) => [share, share, null]),
  };
  draw(id, [bars, chance], { xaxis: componentAxis(along), yaxis: axis("share of power", { range }) }, `The line is chance. ${note}`);
}
