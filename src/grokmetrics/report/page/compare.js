// Two columns of the ticked runs, with their events and forecasts.
const SYMBOLS = { fitted: "circle-open", generalized: "star", slingshot: "triangle-up-open", decline: "triangle-down-open", ungrokking: "triangle-down-open", collapse: "triangle-down-open" };

function valueAt({ x, y }, step) {
  const next = x.findIndex((each) => each >= step);
  if (next <= 0) return y.at(next);
  if (y[next] === null || y[next - 1] === null) return y[next];
  return y[next - 1] + ((y[next] - y[next - 1]) * (step - x[next - 1])) / (x[next] - x[next - 1]);
}

function runTraces(run, column, index) {
  const [curve, { color }] = [run.curves[column], styleOf(index)];
  const marks = {
    x: run.events.map(([, step]) => step), y: run.events.map(([, step]) => valueAt(curve, step)),
    text: run.events.map(([kind, step]) => `${plain(run.short)}: ${kind} at step ${count(step)}`), hoverinfo: "text",
    mode: "markers", meta: "events", marker: { color, size: 10, symbol: run.events.map(([kind]) => SYMBOLS[kind]) },
  };
  const traces = [line(curve, run.short, index), marks];
  if (run.forecast && run.goal.column === column) {
    const [step, low, high] = run.forecast;
    traces.push({
      x: [curve.x.at(-1), step], y: [curve.y.at(-1), run.goal.value], mode: "lines+markers", meta: "forecast",
      line: { color, dash: "dot", width: 1 }, marker: { size: [0, 11], symbol: "diamond-open", color },
      error_x: { array: [0, high - step], arrayminus: [0, step - low], color, width: 0 }, hoverinfo: "text",
      text: ["", `${plain(run.short)}: forecast ${count(step)} (${count(low)} to ${count(high)})`],
    });
  }
  return traces;
}

// The median and the range, only where every seed has data, so that an early end cannot bend them.
function bandTraces(seeds, column, index) {
  const curves = seeds.map((run) => run.curves[column]);
  const x = curves[0].x.filter((step) => curves.every((curve) => curve.x[0] <= step && step <= curve.x.at(-1)));
  const sorted = x.map((step) => curves.map((curve) => valueAt(curve, step)).sort((a, b) => a - b));
  const middle = (values) => (values[(values.length - 1) >> 1] + values[values.length >> 1]) / 2;
  const edge = { x, mode: "lines", line: { width: 0 }, hoverinfo: "skip", meta: "band" };
  return [
    { ...edge, y: sorted.map((values) => values[0]) },
    { ...edge, y: sorted.map((values) => values.at(-1)), fill: "tonexty", fillcolor: `${colors[index % colors.length]}40` },
    line({ x, y: sorted.map(middle) }, seeds[0].setting, index),
  ];
}

// A log axis has no zero. Such points go to its edge, and the caption says so.
function lifted(traces, key, edgeOf) {
  const values = traces.flatMap((trace) => trace[key]).filter((value) => value !== null);
  if (!values.includes(0)) return null;
  const edge = edgeOf(values.reduce((least, value) => (value > 0 && value < least ? value : least), Infinity));
  traces.forEach((trace) => { trace[key] = trace[key].map((value) => (value === 0 ? edge : value)); });
  return edge;
}

function drawColumn(id, column, groups) {
  const traces = groups.flatMap((group, index) => {
    const seeds = group.filter((run) => Object.hasOwn(run.curves, column));
    return seeds.length > 1 ? bandTraces(seeds, column, index) : seeds.flatMap((run) => runTraces(run, column, index));
  });
  const values = traces.flatMap((trace) => trace.y);
  const isLogY = column.endsWith("loss") && values.some((value) => value > 0) && !values.some((value) => value < 0);
  const isLogX = byId("compare-log").checked;
  const notes = [];
  const floor = isLogY && lifted(traces, "y", (least) => least / 10);
  if (floor) notes.push(`A loss of 0 is drawn at ${floor.toPrecision(1)}.`);
  if (isLogX && lifted(traces, "x", () => 1)) notes.push("Step 0 is drawn at 1.");
  const missing = groups.length ? `No ticked run has ${words(column)}.` : "Tick a run to draw it.";
  draw(id, traces, {
    xaxis: axis("step", isLogX ? logSteps(traces.flatMap((trace) => trace.x)) : { type: "linear" }),
    yaxis: axis(words(column), isLogY ? { type: "log", exponentformat: "power", minorloglabels: "complete" } : { type: "linear" }),
  }, traces.length ? notes.join(" ") : missing);
  show(id, traces.length > 0);
}

function compareRuns() {
  const columns = [...new Set(runs.flatMap((run) => Object.keys(run.curves)))];
  const boxes = runs.map((run, index) => {
    const box = element("input", { type: "checkbox", checked: index < 6, autocomplete: "off" });
    byId("compare-runs").appendChild(element("label", { title: run.name })).append(box, run.short);
    return box;
  });
  const preferred = [runs[0].goal?.column, "test_margin_score", "weight_norm", "test_loss", "train_loss", ...columns];
  const [first, second] = [...new Set(preferred)].filter((name) => columns.includes(name));
  fill("compare-first", columns.map(words), columns.indexOf(first));
  fill("compare-second", columns.map(words), columns.indexOf(second));
  show("compare-second-chart-figure", columns.length > 1);
  show("compare-runs", runs.length > 1);
  show("compare-band-label", new Set(runs.map((run) => run.setting)).size < runs.length);

  function update() {
    const isBanded = byId("compare-band").checked;
    const groups = new Map();
    runs.filter((_, index) => boxes[index].checked).forEach((run) => {
      const key = isBanded ? run.setting : run;
      groups.set(key, [...(groups.get(key) ?? []), run]);
    });
    legend("compare-legend", [...groups.values()].map(([run, ...rest]) => (rest.length ? `${run.setting} (${rest.length + 1} seeds)` : run.short)));
    for (const id of ["compare-first", "compare-second"]) drawColumn(`${id}-chart`, columns[byId(id).value] ?? "a number", [...groups.values()]);
  }
  for (const [id, checked] of [["compare-all", true], ["compare-none", false]]) {
    byId(id)?.addEventListener("click", () => {
      boxes.forEach((box) => { box.checked = checked; });
      update();
    });
  }
  listen(["compare-runs", "compare-first", "compare-second", "compare-log", "compare-band"], update);
}

compareRuns();
