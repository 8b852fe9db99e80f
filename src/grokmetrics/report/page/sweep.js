// A sweep's time to generalize along one setting, and its phase diagram over two.
const settingAxis = ({ name, ticks }) => axis(words(name), {
  tickvals: [...ticks.keys()], ticktext: ticks.map(plain), range: [-0.5, ticks.length - 0.5], showgrid: false,
});

// Each slice has a lane of its own, across which its seeds are laid out.
function sliceTraces({ label, cells }, index, slices) {
  const width = 0.8 / slices.length;
  const place = (cell) => cell.at[0] - 0.4 + width * (index + 0.5);
  const seeds = cells.flatMap((cell) => cell.times.map(([done, last], seed) => ({ x: place(cell) + 0.7 * width * ((seed + 0.5) / cell.times.length - 0.5), done, last })));
  const { color } = styleOf(index);
  const medians = {
    x: cells.map(place), y: cells.map((cell) => cell.median), name: plain(`median ${label}`), hoverinfo: "y+name",
    mode: "lines+markers", line: { ...styleOf(index), width: 1 }, marker: { symbol: "line-ew-open", size: Math.max(8, 36 / slices.length), color, line: { width: 3 } },
  };
  const marker = { color, size: 7, opacity: 0.7, symbol: seeds.map(({ done }) => (done === null ? "triangle-up-open" : "circle")) };
  return [medians, { x: seeds.map(({ x }) => x), y: seeds.map(({ done, last }) => done ?? last), mode: "markers", name: plain(label), hoverinfo: "y+name", marker }];
}

function drawTimes({ axes, slices }) {
  const traces = slices.flatMap(sliceTraces);
  const [low, high] = extent(traces.flatMap((trace) => trace.y).filter(Boolean));
  legend("sweep-legend", slices.length > 1 ? slices.map(({ label }) => label) : []);
  draw("sweep-times", traces, {
    xaxis: settingAxis(axes[0]),
    yaxis: axis("step of generalization", high / low < 10 ? { type: "linear", tickformat: ",d", rangemode: "tozero" } : logSteps([low, high])),
  }, "A dot is a seed, and a bar the median of the seeds. △ had not generalized by that step.");
}

function drawPhases(axes, cells) {
  const z = axes[1].ticks.map(() => axes[0].ticks.map(() => null));
  for (const { at: [x, y], median } of cells) z[y][x] = median === null ? null : Math.log(median + 1);
  const heat = { type: "heatmap", z, colorscale: SHADES, showscale: false, xgap: 2, ygap: 2, hoverinfo: "skip" };
  const size = Math.min(12, byId("sweep-phases").clientWidth / (5 * axes[0].ticks.length));
  const annotations = cells.map(({ at: [x, y], median, label }) => ({
    x, y, text: label.replace("\n", "<br>"), showarrow: false, font: { size: label.includes("\n") ? 0.8 * size : size, color: median === null ? theme("ink") : "#000" },
  }));
  draw("sweep-phases", [heat], { xaxis: settingAxis(axes[0]), yaxis: settingAxis(axes[1]), annotations },
    "The median step of generalization. Memo.: only memorized. Partial: over halfway there. A cell that was given up says at which step.");
}

fill("sweep-setting", sweep.lines.map(({ axes }) => words(axes[0].name)));
fill("sweep-grid", sweep.grids.map(({ axes }) => axes.map(({ name }) => words(name)).join(" × ")));
show("sweep-phases-figure", sweep.grids.length > 0);
listen(["sweep-setting", "sweep-grid", "sweep-slice"], () => {
  drawTimes(sweep.lines[byId("sweep-setting").value]);
  const grid = sweep.grids[byId("sweep-grid").value];
  fill("sweep-slice", grid?.slices.map(({ label }) => label) ?? [], byId("sweep-slice").value);
  if (grid) drawPhases(grid.axes, grid.slices[byId("sweep-slice").value].cells);
});
