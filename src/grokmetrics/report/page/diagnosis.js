// What diagnose found: components against chance, neurons by component, and where the answer appears.
const level = (y, dash) => ({ type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line: { width: 1, dash, color: theme("ink") } });

const PANELS = {
  power({ power, axis: along, keys }) {
    drawSpectrum("diagnosis-power", power, along, (k) => keys.includes(k));
  },
  similarity({ similarity, axis: along, keys }) {
    const color = similarity.map((_, k) => (keys.includes(k) ? colors[0] : theme("grey")));
    draw("diagnosis-similarity", [{ type: "bar", y: similarity, marker: { color } }], {
      xaxis: componentAxis(along), yaxis: axis("held-out logit similarity"), shapes: [level(0)],
    }, "Key components are blue. Chance is 0.");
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
  answer({ answer: { share, chance, first } }) {
    const color = share.map(([site]) => (site === first ? colors[0] : theme("grey")));
    const bars = { type: "bar", orientation: "h", x: share.map(([, value]) => value), text: share.map(([site]) => plain(site)), textposition: "none", hoverinfo: "text+x", marker: { color } };
    const labeled = share.flatMap(([site], index) => (index % Math.ceil(share.length / 12) === 0 ? [[index, site]] : []));
    draw("diagnosis-answer", [bars], {
      xaxis: axis("variance that the answer explains", { range: [0, 1] }), shapes: [upright(chance)],
      yaxis: axis("", { autorange: "reversed", tickvals: labeled.map(([index]) => index), ticktext: labeled.map(([, site]) => plain(site.slice(-22))) }),
    }, "Sites in the order in which they run. The line is chance.");
  },
};

fill("diagnosis-model", diagnoses.map(({ name }) => name));
listen(["diagnosis-model"], () => {
  const found = diagnoses[byId("diagnosis-model").value];
  byId("diagnosis-sentences").replaceChildren(...found.sentences.map((textContent) => element("li", { textContent })));
  for (const name of Object.keys(PANELS)) show(`diagnosis-${name}-figure`, Boolean(found[name]));
  for (const [name, drawPanel] of Object.entries(PANELS)) if (found[name]) drawPanel(found);
});
