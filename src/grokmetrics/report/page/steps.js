// One run at one step, and its ablation curves.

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

function drawCircle(frames, at) {
  const rank = byId("drag-circle").value;
  const points = frames.circles[at][rank];
  const dots = {
    x: points.map(([x]) => x), y: points.map(([, y]) => y), text: points.map((_, row) => `row ${row}`),
    mode: "markers", hoverinfo: "text", marker: { color: colors[0], size: 6 },
  };
  const name = `${frames.axis.noun} ${frames.frequencies[at][rank] ?? frames.frequencies[at]}`;
  draw("drag-points", [dots], { xaxis: axis(`plane of ${name}`), yaxis: axis("", { scaleanchor: "x" }) });
}

function dragThroughTraining() {
  fill("drag-run", runs.map((run) => run.short));
  const slider = byId("drag-step");
  let [shown, wanted] = [null, 0];
  slider.addEventListener("input", () => { wanted = shown.frames.steps[slider.value]; });
  listen(["drag-run", "drag-step", "drag-circle"], () => {
    const run = runs[byId("drag-run").value];
    const { frames, curves } = run;
    if (run !== shown) { // another run keeps the step, and not the slider's place
      const distances = frames.steps.map((step) => Math.abs(step - wanted));
      slider.max = frames.steps.length - 1;
      slider.value = distances.indexOf(Math.min(...distances));
      fill("drag-circle", (frames.circles?.[0] ?? []).map((_, rank) => `number ${rank + 1} by power`), byId("drag-circle").value);
      show("drag-spectrum-figure", Boolean(frames.spectrum));
      show("drag-points-figure", Boolean(frames.circles));
      show("drag-note", !frames.spectrum);
      shown = run;
    }
    const at = Number(slider.value);
    slider.setAttribute("aria-valuetext", `step ${count(frames.steps[at])}`);
    byId("drag-readout").textContent = readout(frames, at);

    const fractions = ["train_accuracy", "test_accuracy", "wave_share", "concentration"].filter((name) => name in curves);
    const names = fractions.length ? fractions : Object.keys(curves).slice(0, 1);
    draw("drag-curves", names.map((name, index) => line(curves[name], words(name), index)), {
      xaxis: axis("step"), yaxis: axis("", fractions.length ? UNIT : {}), shapes: [upright(frames.steps[at])],
    });
    legend("drag-curves-caption", names.map(words));
    if (frames.spectrum) {
      const varying = (power) => frames.axis.components.map((k) => power[k]);
      const highest = Math.max(...frames.spectrum.map(varying).map((power) => Math.max(...power) / sum(power) || 0));
      const isMarked = (_, rank) => rank < (frames.axis.labels ? 1 : 5);
      drawSpectrum("drag-spectrum", frames.spectrum[at], frames.axis, isMarked, [0, 1.05 * highest]);
    }
    if (frames.circles) drawCircle(frames, at);
  });
}

function keepOrDrop() {
  const options = runs.flatMap((run) => run.ablations.map((curve) => ({ run, curve })));
  show("waves", options.length > 0);
  show("waves-note", options.length === 0);
  if (!options.length) return;
  fill("waves-run", options.map(({ run, curve }) => `${run.short}: ${words(curve.name)}`));
  listen(["waves-run", "waves-mode", "waves-k"], () => {
    const { run, curve } = options[byId("waves-run").value];
    const size = curve.keep.length - 1;
    byId("waves-k").max = size;
    const [k, mode] = [Number(byId("waves-k").value), byId("waves-mode").value];
    const [top, random] = [curve[mode], curve[`${mode}_control`]];
    byId("waves-readout").textContent =
      `At step ${count(curve.step)}, ${mode === "keep" ? "keeping" : "dropping"} the ${k} strongest of ${size} ` +
      `components gives ${percent(top[k])} accuracy; the random control gives ${percent(random[k])}.`;
    draw("waves-curve", [line({ y: top }, "strongest", 0), line({ y: random }, "random", 1)], {
      xaxis: axis(mode === "keep" ? "components kept" : "components dropped"), yaxis: axis("accuracy", UNIT), shapes: [upright(k)],
    });
    legend("waves-curve-caption", ["strongest", "random"]);
    // Only a spectrum of that very step, and of as many components, can be the one that was ablated.
    const spectrum = run.frames.spectrum?.[run.frames.steps.indexOf(curve.step)];
    const isOwn = Boolean(spectrum) && run.frames.axis.components.length === size;
    show("waves-spectrum-figure", isOwn);
    if (isOwn) drawSpectrum("waves-spectrum", spectrum, run.frames.axis, (_, rank) => rank < k === (mode === "keep"));
  });
}

dragThroughTraining();
keepOrDrop();
