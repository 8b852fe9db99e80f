// What diagnose found: components against chance, neurons by component, and where the answer can be read.
const level = (y, dash) => ({ type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line: { width: 1, dash, color: theme("ink") } });

const PANELS = {
  power({ power, axis: along, keys }) {
    drawSpectrum("diagnosis-power", power, along, (k) => keys.includes(k));
  },
  use({ use: { values, title }, axis: along, keys }) {
    const color = values.map((_, k) => (keys.includes(k) ? colors[0] : theme("grey")));
    draw("diagnosis-use", [{ type: "bar", y: values, marker: { color } }], {
      xaxis: componentAxis(along), yaxis: axis(title), shapes: [level(0)],
    }, "Key components are blue.");
  },
  neurons({ neurons: { component, explained, chance }, axis: along, keys }) {
    const dots = {
      // Spread by the golden ratio, so that neurons of one component do not hide each other.
      x: component.map((k, neuron) => (k < 0 ? null : k + 0.7 * ((neuron * 0.618) % 1) - 0.35)), y: explained,
      text: component.map((k, neuron) => `neuron ${neuron}: ${percent(explained[neuron])} in ${k}`), hoverinfo: "text",
      mode: "markers", marker: { size: 5, opacity: 0.7, color: component.map((k) => (keys.includes(k) ? colors[0] : theme("soft"))) },
    };
    draw("diagnosis-neurons", [dots], {
      xaxis: componentAxis(along), yaxis: axis("variance explained", UNIT), shapes: [level(0.85, "dash"), level(chance)],
    }, "Each dot is a neuron. Above the dashed line it counts as clustered, and the solid line is chance.");
  },
  answer({ answer: { scores, control, first } }) {
    const color = scores.map(([site]) => (site === first ? colors[0] : theme("grey")));
    const bars = { type: "bar", orientation: "h", x: scores.map(([, value]) => value), text: scores.map(([site]) => plain(site)), textposition: "none", hoverinfo: "text+x", marker: { color } };
    const marked = scores.findIndex(([site]) => site === first);
    const labeled = scores.flatMap(([site], index) => ((index - marked) % Math.ceil(scores.length / 12) === 0 ? [[index, site]] : []));
    draw("diagnosis-answer", [bars], {
      xaxis: axis("a linear probe's test score", { range: [0, 1] }), shapes: [upright(control)],
      yaxis: axis("", { autorange: "reversed", tickvals: labeled.map(([index]) => index), ticktext: labeled.map(([, site]) => plain(site.length > 24 ? `…${site.slice(-23)}` : site)) }),
    }, "Sites in the order in which they run. The line is the same probe on the inputs.");
  },
};

fill("diagnosis-model", diagnoses.map(({ name }) => name));
listen(["diagnosis-model"], () => {
  const found = diagnoses[byId("diagnosis-model").value];
  byId("diagnosis-sentences").replaceChildren(...found.sentences.map((textContent) => element("li", { textContent })));
  for (const name of Object.keys(PANELS)) show(`diagnosis-${name}-figure`, Boolean(found[name]));
  for (const [name, drawPanel] of Object.entries(PANELS)) if (found[name]) drawPanel(found);
});
