// What find_remedy found: its advice, the lines to paste, and the course of each trial.
fill("remedy-run", remedies.map(({ name }) => name));
listen(["remedy-run"], () => {
  const { summary, code, spent, trials } = remedies[byId("remedy-run").value];
  byId("remedy-summary").textContent = summary;
  byId("remedy-code").textContent = code;
  show("remedy-code", Boolean(code));
  show("remedy-trials-figure", trials.length > 0);
  legend("remedy-legend", trials.map(({ label }) => label));
  if (!trials.length) return;
  draw("remedy-trials", trials.map((trial, index) => line(trial, trial.label, index)), {
    xaxis: axis("further steps"), yaxis: axis(words(trials[0].column), { rangemode: "tozero" }),
  }, `The trials took ${count(spent)} steps in all. They are scored on the half of the test set that guides the search.`);
});
