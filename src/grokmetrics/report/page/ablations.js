// A recorded ablation curve, at one number of components.
const ablations = runs.flatMap((run) => run.ablations.map((curve) => ({ run, curve })));

fill("waves-run", ablations.map(({ run, curve }) => `${run.short}: ${words(curve.name)}`));
listen(["waves-run", "waves-mode", "waves-k"], () => {
  const { run: { frames: { snapshot } }, curve } = ablations[byId("waves-run").value];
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
  const at = snapshot?.axis.components.length === size ? snapshot.steps.indexOf(curve.step) : -1;
  show("waves-spectrum-figure", at >= 0);
  if (at >= 0) drawSpectrum("waves-spectrum", snapshot.shares[at], snapshot.axis, snapshot.ranks[at].map((rank) => rank < k === (mode === "keep")));
});
