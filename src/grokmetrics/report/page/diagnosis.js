// What diagnose found: a panel for each finding that it has.
const level = (y, dash) => ({ type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line: { width: 1, dash, color: theme("ink") } });

// A bar for each name, from the top. At most 14 are labeled, the marked one among them.
function drawBars(id, scores, marked, title, mark, caption) {
  const names = scores.map(([name]) => name);
  const color = names.map((_, index) => (index === marked ? colors[0] : theme("grey")));
  const bars = { type: "bar", orientation: "h", x: scores.map(([, value]) => value), text: names.map(plain), textposition: "none", hoverinfo: "text+x", marker: { color } };
  const tickvals = [...names.keys()].filter((index) => (index - marked) % Math.ceil(names.length / 14) === 0);
  const ticktext = tickvals.map((index) => plain(names[index].length > 32 ? `…${names[index].slice(-31)}` : names[index]));
  draw(id, [bars], { xaxis: axis(title, { range: [0, 1.01] }), yaxis: axis("", { autorange: "reversed", tickvals, ticktext, tickfont: { size: 10 } }), shapes: [upright(mark)] }, caption);
}

const PANELS = {
  power({ power, axis: along, keys }) {
    drawSpectrum("diagnosis-power", power, along, along.components.map((k) => keys.includes(k)));
  },
  use({ use: { values, title }, axis: along, keys }) {
    const color = along.components.map((k) => (keys.includes(k) ? colors[0] : theme("grey")));
    draw("diagnosis-use", [{ type: "bar", x: along.components, y: values, marker: { color } }], {
      xaxis: componentAxis(along), yaxis: axis(title), shapes: [level(0)],
    }, "Key components are blue.");
  },
  attention({ attention: { title, shares, heads, positions } }) {
    const places = (names) => ({ tickvals: [...names.keys()], ticktext: names.map(plain), showgrid: false });
    const heat = { type: "heatmap", z: shares, zmin: 0, zmax: 1, colorscale: SHADES, showscale: false, xgap: 2, ygap: 2, hovertemplate: "%{z:.0%}<extra></extra>" };
    const numbers = positions.length <= 12 && heads.length <= 16 && { texttemplate: "%{z:.0%}", textfont: { color: "#000" } };
    draw("diagnosis-attention", [{ ...heat, ...numbers }], {
      xaxis: axis("position", places(positions)), yaxis: axis("", { ...places(heads), autorange: "reversed" }),
    }, `${title}, on average over test examples.`);
  },
  silenced({ silenced: { scores, split, intact } }) {
    drawBars("diagnosis-silenced", scores, -1, `${split} accuracy without it`, intact, "Each part is silenced in turn. The line is the whole network.");
  },
  neurons({ neurons, axis: along, keys }) {
    const { site, component, explained, chance, bar } = neurons[byId("diagnosis-layer").value];
    const dots = {
      x: component.map((k, neuron) => (k < 0 ? null : k + 0.7 * spread(neuron))), y: explained,
      text: component.map((k, neuron) => `neuron ${neuron}: ${percent(explained[neuron])} in ${k}`), hoverinfo: "text",
      mode: "markers", marker: { size: 5, opacity: 0.7, color: component.map((k) => (keys.includes(k) ? colors[0] : theme("soft"))) },
    };
    draw("diagnosis-neurons", [dots], {
      xaxis: componentAxis(along), yaxis: axis("variance explained", UNIT), shapes: [level(bar, "dash"), level(chance)],
    }, `Each dot is a neuron at ${site}. Above the dashed line it counts as clustered, and the solid line is chance.`);
  },
  answer({ answer: { scores, control, first } }) {
    const marked = scores.findIndex(([site]) => site === first);
    drawBars("diagnosis-answer", scores, marked, "a linear probe's test score", control, "Sites in the order in which they run. The line is the same probe on the inputs.");
  },
};

fill("diagnosis-model", diagnoses.map(({ name }) => name));
listen(["diagnosis-model", "diagnosis-layer"], () => {
  const found = diagnoses[byId("diagnosis-model").value];
  listSentences("diagnosis-sentences", found.sentences);
  fill("diagnosis-layer", (found.neurons ?? []).map(({ site }) => site), byId("diagnosis-layer").value);
  for (const name of Object.keys(PANELS)) show(`diagnosis-${name}-figure`, Boolean(found[name]));
  for (const [name, drawPanel] of Object.entries(PANELS)) if (found[name]) drawPanel(found);
});
