// Wires the page's controls to Plotly.
"use strict";
const { colors, runs } = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const DASHES = ["solid", "dash", "dashdot", "dot", "longdash", "longdashdot"];
const GREY = "#c4c4c4";

// Plotly reads tags in any label, so a user's text is escaped first.
const plain = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const words = (name) => name.replaceAll("_", " ");
const percent = (value) => `${(100 * value).toFixed(1)}%`;
const axis = (text, more) => ({ title: { text: plain(text) }, automargin: true, zeroline: false, ...more });
const UNIT = { range: [-0.03, 1.03] };
const marker = (x) => [{ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: { width: 1 } }];

function draw(id, traces, layout) {
  const legend = { orientation: "h", y: 1.02, yanchor: "bottom" };
  const base = { margin: { l: 50, r: 12, t: 30, b: 40 }, font: { size: 12 }, legend };
  Plotly.react(id, traces, { ...base, ...layout }, { responsive: true, displayModeBar: false });
}

// Shows or hides a chart. Its neighbours change width, which Plotly does not notice by itself.
function show(id, isShown) {
  if (byId(id).hidden === !isShown) return;
  byId(id).hidden = !isShown;
  requestAnimationFrame(() => window.dispatchEvent(new Event("resize")));
}

function fill(id, labels, selected = 0) {
  byId(id).replaceChildren(...labels.map((label, index) => new Option(label, index)));
  byId(id).value = selected;
}

function listen(ids, update) {
  ids.forEach((id) => byId(id).addEventListener("input", update));
  update();
}

function line(curve, name, index) {
  const style = { color: colors[index % colors.length], dash: DASHES[index % DASHES.length], width: 2 };
  return { ...curve, name: plain(name), mode: curve.y.length > 1 ? "lines" : "markers", line: style };
}

// Each frequency's share of the power. `colorOf` takes a frequency's rank, 0 for the strongest.
function drawSpectrum(id, spectrum, colorOf, range) {
  const power = spectrum.slice(1);
  const total = power.reduce((a, b) => a + b, 0);
  const order = power.map((_, i) => i).sort((a, b) => power[b] - power[a]);
  const bars = {
    type: "bar",
    x: power.map((_, i) => i + 1),
    y: power.map((value) => value / total),
    marker: { color: power.map((_, i) => colorOf(order.indexOf(i))) },
  };
  draw(id, [bars], { xaxis: axis("frequency"), yaxis: axis("share of power", { range }) });
}

function compareRuns() {
  const columns = [...new Set(runs.flatMap((run) => Object.keys(run.curves)))];
  const boxes = runs.map((run, index) => {
    const box = Object.assign(document.createElement("input"), { type: "checkbox", checked: index < 6 });
    box.style.accentColor = colors[index % colors.length];
    byId("compare-runs").appendChild(document.createElement("label")).append(box, run.name);
    return box;
  });
  fill("compare-first", columns.map(words), Math.max(0, columns.indexOf("test_accuracy")));
  fill("compare-second", columns.map(words), Math.max(0, columns.indexOf("weight_norm")));
  listen(["compare-runs", "compare-first", "compare-second", "compare-log"], () => {
    for (const id of ["compare-first", "compare-second"]) {
      const column = columns[byId(id).value] ?? "";
      const traces = runs.flatMap((run, index) =>
        boxes[index].checked && Object.hasOwn(run.curves, column) ? [line(run.curves[column], run.name, index)] : []);
      draw(`${id}-chart`, traces, {
        showlegend: false, // the checkboxes carry the colours
        hoverlabel: { namelength: -1 },
        xaxis: axis("step", { type: byId("compare-log").checked ? "log" : "linear" }),
        yaxis: axis(words(column), column.endsWith("loss") ? { type: "log", exponentformat: "power" } : {}),
      });
    }
  });
}

function dragThroughTraining() {
  fill("drag-run", runs.map((run) => run.name));
  const slider = byId("drag-step");
  let highest = 1;
  listen(["drag-run"], () => {
    const { frames } = runs[byId("drag-run").value];
    slider.max = frames.steps.length - 1;
    const count = frames.circles ? frames.circles[0].length : 0;
    fill("drag-circle", Array.from({ length: count }, (_, rank) => `wave ${rank + 1} by power`));
    const topShare = ([, ...power]) => Math.max(...power) / power.reduce((a, b) => a + b, 0) || 0;
    highest = Math.max(...(frames.spectrum ?? []).map(topShare)); // one scale for the whole run
    show("drag-spectrum", Boolean(frames.spectrum));
    ["drag-points", "drag-circle-label"].forEach((id) => show(id, count > 0));
    show("drag-note", !frames.spectrum);
  });
  listen(["drag-run", "drag-step", "drag-circle"], () => {
    const { frames, curves } = runs[byId("drag-run").value];
    const at = Number(slider.value);
    const values = Object.entries(frames.values)
      .filter(([, series]) => series[at] !== null)
      .map(([name, series]) =>
        `${words(name)} ${name.endsWith("accuracy") ? percent(series[at]) : series[at].toPrecision(3)}`);
    byId("drag-readout").textContent = [`Step ${frames.steps[at].toLocaleString("en")}`, ...values].join(" · ");

    const fractions = ["train_accuracy", "test_accuracy", "wave_share"].filter((name) => name in curves);
    const names = fractions.length ? fractions : Object.keys(curves).slice(0, 1);
    draw("drag-curves", names.map((name, index) => line(curves[name], words(name), index)), {
      xaxis: axis("step"), yaxis: axis("", fractions.length ? UNIT : {}),
      shapes: marker(frames.steps[at]), showlegend: true,
    });
    if (frames.spectrum) {
      drawSpectrum("drag-spectrum", frames.spectrum[at], (rank) => (rank < 5 ? colors[0] : GREY), [0, 1.05 * highest]);
    }
    if (frames.circles) {
      const rank = byId("drag-circle").value;
      const points = frames.circles[at][rank];
      const dots = {
        x: points.map(([x]) => x), y: points.map(([, y]) => y), text: points.map((_, row) => `row ${row}`),
        mode: "markers", hoverinfo: "text", marker: { color: colors[0], size: 6 },
      };
      draw("drag-points", [dots], {
        xaxis: axis(`plane of frequency ${frames.frequencies[at][rank] ?? frames.frequencies[at]}`),
        yaxis: axis("", { scaleanchor: "x" }),
      });
    }
  });
}

function keepOrDropWaves() {
  const options = runs.flatMap((run) => run.ablations.map((curve) => ({ run, curve })));
  show("waves", options.length > 0);
  show("waves-note", options.length === 0);
  if (!options.length) return;
  fill("waves-run", options.map(({ run, curve }) => `${run.name}: ${words(curve.name)}`));
  listen(["waves-run", "waves-mode", "waves-k"], () => {
    const { run, curve } = options[byId("waves-run").value];
    const waves = curve.keep.length - 1;
    byId("waves-k").max = waves;
    const [k, mode] = [Number(byId("waves-k").value), byId("waves-mode").value];
    const [top, random] = [curve[mode], curve[`${mode}_control`]];
    byId("waves-readout").textContent =
      `At step ${curve.step.toLocaleString("en")}, ${mode === "keep" ? "keeping" : "dropping"} the ${k} ` +
      `strongest of ${waves} waves gives ${percent(top[k])} accuracy; ${k} at random give ${percent(random[k])}.`;
    draw("waves-curve", [line({ y: top }, "strongest", 0), line({ y: random }, "random", 1)], {
      xaxis: axis(mode === "keep" ? "waves kept" : "waves dropped"), yaxis: axis("accuracy", UNIT), shapes: marker(k),
    });
    const spectrum = run.frames.spectrum?.[run.frames.steps.indexOf(curve.step)];
    show("waves-spectrum", Boolean(spectrum));
    if (spectrum) drawSpectrum("waves-spectrum", spectrum, (rank) => (rank < k === (mode === "keep") ? colors[0] : GREY));
  });
}

compareRuns();
dragThroughTraining();
keepOrDropWaves();
