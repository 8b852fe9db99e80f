// Two columns of the ticked runs, with their events and forecasts.
const SYMBOLS = { fitted: "circle-open", generalized: "star", slingshot: "triangle-up-open", decline: "triangle-down-open", ungrokking: "triangle-down-open", collapse: "triangle-down-open" };

function runTraces(run, column, index) {
  const curve = run.curves[column];
  const marks = {
    x: run.events.map(([, step]) => step), y: curve.atEvents,
    text: run.events.map(([kind, step]) => `${plain(run.short)}: ${kind} at step ${count(step)}`), hoverinfo: "text",
    mode: "markers", meta: "events", marker: { color: styleOf(index).color, size: 10, symbol: run.events.map(([kind]) => SYMBOLS[kind]) },
  };
  return [line(curve, run.short, index), marks];
}

function bandTraces(band, column, index) {
  const { x, low, high } = band.curves[column];
  const edge = { x, mode: "lines", line: { width: 0 }, hoverinfo: "skip", meta: "band" };
  const fillcolor = `${colors[index % colors.length]}40`;
  return [{ ...edge, y: low }, { ...edge, y: high, fill: "tonexty", fillcolor }, line(band.curves[column], band.short, index)];
}

// The axis fits the data, and makes room only for a forecast that is near. The others are in words.
function forecasts(shown, column, last) {
  const dated = shown.flatMap((run, index) => (run.forecast && run.judgedBy === column ? [{ ...run, ...styleOf(index) }] : []));
  const isNear = ({ forecast: [step] }) => step <= 1.5 * last;
  const near = dated.filter(isNear);
  const far = dated.filter((run) => !isNear(run)).map(({ short, forecast: [step] }) => `${short} near step ${count(step)}`);
  return {
    end: Math.max(last, ...near.map(({ forecast: [, , high] }) => Math.min(high, 1.6 * last))),
    shapes: near.flatMap(({ color, forecast: [step, low, high] }) => [stripe(low, high, color, 0.1), upright(step, { color, dash: "dot", width: 2 })]),
    note: far.length ? `Forecast beyond this axis: ${far.slice(0, 4).join("; ")}${far.length > 4 ? `; and ${far.length - 4} more` : ""}.` : "",
  };
}

// A log axis has no zero. Such points go to its edge, and the caption says so.
function lifted(traces, key, edgeOf) {
  const values = traces.flatMap((trace) => trace[key]).filter((value) => value !== null);
  if (!values.includes(0)) return null;
  const edge = edgeOf(values.reduce((least, value) => (value > 0 && value < least ? value : least), Infinity));
  traces.forEach((trace) => { trace[key] = trace[key].map((value) => (value === 0 ? edge : value)); });
  return edge;
}

function drawColumn(id, column, shown) {
  const traces = shown.flatMap((each, index) => (Object.hasOwn(each.curves, column) ? (each.seeds ? bandTraces : runTraces)(each, column, index) : []));
  const values = traces.flatMap((trace) => trace.y);
  const isLogY = column.endsWith("loss") && values.some((value) => value > 0) && !values.some((value) => value < 0);
  const isLogX = byId("compare-log").checked;
  const notes = [];
  const floor = isLogY && lifted(traces, "y", (least) => least / 10);
  if (floor) notes.push(`A loss of 0 is drawn at ${floor.toPrecision(1)}.`);
  if (isLogX && lifted(traces, "x", () => 1)) notes.push("Step 0 is drawn at 1.");
  const [first, last] = extent(traces.flatMap((trace) => trace.x));
  const { end, shapes, note } = forecasts(shown, column, last);
  const [from, to] = [first, end].map((step) => (isLogX ? Math.log10(step) : step));
  const range = [from - (0.02 * (to - from) || 1), to + (0.02 * (to - from) || 1)];
  const missing = shown.length ? `No ticked run has ${words(column)}.` : "Tick a run to draw it.";
  draw(id, traces, {
    xaxis: axis("step", { range, ...(isLogX ? logSteps([first, end]) : { type: "linear" }) }), shapes,
    yaxis: axis(words(column), isLogY ? LOG : { type: "linear" }),
  }, traces.length ? [...notes, note].join(" ").trim() : missing);
  show(id, traces.length > 0);
}

function compareRuns() {
  const columns = [...new Set(runs.flatMap((run) => Object.keys(run.curves)))];
  const boxes = runs.map((run, index) => {
    const box = element("input", { type: "checkbox", checked: index < 6, autocomplete: "off" });
    byId("compare-runs").appendChild(element("label", { title: run.name })).append(box, run.short);
    return box;
  });
  const preferred = [...runs.map((run) => run.judgedBy), "test_margin_score", "weight_norm", "test_loss", "train_loss", ...columns];
  const [first, second] = [...new Set(preferred)].filter((name) => columns.includes(name));
  fill("compare-first", columns.map(words), columns.indexOf(first));
  fill("compare-second", columns.map(words), columns.indexOf(second));
  show("compare-second-chart-figure", columns.length > 1);
  show("compare-picker", runs.length > 1);
  show("compare-band-label", bands.some(Boolean));

  function update() {
    const ticked = runs.filter((_, index) => boxes[index].checked);
    const shown = [...new Set(ticked.map((run) => (byId("compare-band").checked && bands[run.condition]) || run))];
    legend("compare-legend", shown.map(({ short, seeds }) => (seeds ? `${short} (${seeds} seeds)` : short)));
    for (const id of ["compare-first", "compare-second"]) drawColumn(`${id}-chart`, columns[byId(id).value] ?? "a number", shown);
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
