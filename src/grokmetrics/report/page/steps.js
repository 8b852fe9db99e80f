// One run at one step.

function readout(frames, at) {
  const step = frames.steps[at];
  const values = Object.entries(frames.values)
    .filter(([, { value }]) => value[at] !== null)
    .map(([name, { value, from }]) => {
      const number = name.endsWith("accuracy") ? percent(value[at]) : value[at].toPrecision(3);
      return `${words(name)} ${number}${from[at] === step ? "" : ` (at step ${count(from[at])})`}`;
    });
  return [`Step ${count(step)}`, ...values].join(" · ");
}

function drawCircle({ circles, frequencies, axis: along }, at) {
  const rank = byId("drag-circle").value;
  const points = circles[at][rank];
  const dots = {
    x: points.map(([x]) => x), y: points.map(([, y]) => y), text: points.map((_, row) => `row ${row}`),
    mode: "markers", hoverinfo: "text", marker: { color: colors[0], size: 6 },
  };
  const name = `${along.noun} ${frequencies[at][rank] ?? frequencies[at]}`;
  draw("drag-points", [dots], { xaxis: axis(`plane of ${name}`), yaxis: axis("", { scaleanchor: "x" }) });
}

// The latest at this step, or else the first.
function drawSnapshot(snapshot, step) {
  const { steps, shares, ranks, axis: along, highest, circles } = snapshot;
  const at = Math.max(steps.findLastIndex((each) => each <= step), 0);
  const isMarked = ranks[at].map((rank) => rank < (along.labels ? 1 : 5));
  drawSpectrum("drag-spectrum", shares[at], along, isMarked, [0, 1.05 * highest], steps[at] === step ? "" : `It was recorded at step ${count(steps[at])}.`);
  if (circles) drawCircle(snapshot, at);
}

function dragThroughTraining() {
  fill("drag-run", runs.map((run) => run.short));
  const slider = byId("drag-step");
  let [shown, wanted] = [null, 0];
  slider.addEventListener("input", () => { wanted = shown.frames.steps[slider.value]; });
  listen(["drag-run", "drag-step", "drag-circle"], () => {
    const run = runs[byId("drag-run").value];
    const { frames, curves, followed } = run;
    const { snapshot } = frames;
    if (run !== shown) { // another run keeps the step, and not the slider's place
      const distances = frames.steps.map((step) => Math.abs(step - wanted));
      slider.max = frames.steps.length - 1;
      slider.value = distances.indexOf(Math.min(...distances));
      fill("drag-circle", (snapshot?.circles?.[0] ?? []).map((_, rank) => `number ${rank + 1} by power`), byId("drag-circle").value);
      show("drag-spectrum-figure", Boolean(snapshot));
      show("drag-points-figure", Boolean(snapshot?.circles));
      shown = run;
    }
    const at = Number(slider.value);
    slider.setAttribute("aria-valuetext", `step ${count(frames.steps[at])}`);
    byId("drag-readout").textContent = readout(frames, at);

    draw("drag-curves", followed.map((name, index) => line(curves[name], words(name), index)), {
      xaxis: axis("step"), yaxis: axis("", { rangemode: "tozero" }), shapes: [upright(frames.steps[at])],
    });
    legend("drag-curves-caption", followed.map(words));
    if (snapshot) drawSnapshot(snapshot, frames.steps[at]);
  });
}

dragThroughTraining();
