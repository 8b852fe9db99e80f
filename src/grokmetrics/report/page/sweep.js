// A sweep's time to generalize along one setting, and its phase diagram over two.
const distinct = (values) => [...new Set(values)].sort((a, b) => (typeof a === "number" && typeof b === "number" ? a - b : 0));
const categories = (name, values) => axis(words(name), { type: "category", categoryarray: distinct(values).map(plain) });

function drawTimes({ axes: [name], slices }) {
  const traces = slices.flatMap(({ label, cells }, index) => {
    const seeds = cells.flatMap((cell) => cell.times.map(([done, last]) => ({ x: plain(cell.at[0]), done, last })));
    const medians = { x: cells.map((cell) => plain(cell.at[0])), y: cells.map((cell) => cell.median) };
    const marker = { color: styleOf(index).color, size: 8, symbol: seeds.map(({ done }) => (done === null ? "triangle-up-open" : "circle")) };
    return [line(medians, label || "median", index), { x: seeds.map(({ x }) => x), y: seeds.map(({ done, last }) => done ?? last), mode: "markers", name: plain(label), marker }];
  });
  legend("sweep-legend", slices.length > 1 ? slices.map(({ label }) => label) : []);
  draw("sweep-times", traces, {
    xaxis: categories(name, slices.flatMap(({ cells }) => cells.map((cell) => cell.at[0]))),
    yaxis: axis("step of generalization", logSteps(traces.flatMap((trace) => trace.y))),
  }, "Lines are medians over seeds. △ had not generalized by that step.");
}

function drawPhases([xName, yName], cells) {
  const [xs, ys] = [0, 1].map((side) => distinct(cells.map((cell) => cell.at[side])));
  const medianAt = (x, y) => cells.find(({ at }) => at[0] === x && at[1] === y)?.median ?? null;
  const z = ys.map((y) => xs.map((x) => (medianAt(x, y) === null ? null : Math.log(medianAt(x, y) + 1))));
  const heat = { type: "heatmap", x: xs.map(plain), y: ys.map(plain), z, colorscale: [[0, "#d5ecfa"], [1, "#4ba3dd"]], showscale: false, xgap: 2, ygap: 2, hoverinfo: "skip" };
  const annotations = cells.map(({ at, median, label }) => ({
    x: xs.indexOf(at[0]), y: ys.indexOf(at[1]), text: label, showarrow: false, font: { color: median === null ? theme("ink") : "#000" },
  }));
  draw("sweep-phases", [heat], { xaxis: { ...categories(xName, xs), showgrid: false }, yaxis: { ...categories(yName, ys), showgrid: false }, annotations },
    "The median step of generalization. Memo.: only memorized. Partial: over halfway there.");
}

fill("sweep-setting", sweep.lines.map(({ axes }) => words(axes[0])));
fill("sweep-grid", sweep.grids.map(({ axes }) => axes.map(words).join(" × ")));
show("sweep-phases-figure", sweep.grids.length > 0);
listen(["sweep-setting", "sweep-grid", "sweep-slice"], () => {
  drawTimes(sweep.lines[byId("sweep-setting").value]);
  const grid = sweep.grids[byId("sweep-grid").value];
  fill("sweep-slice", grid?.slices.map(({ label }) => label) ?? [], byId("sweep-slice").value);
  if (grid) drawPhases(grid.axes, grid.slices[byId("sweep-slice").value].cells);
});
