// What trace found: each of its panels against the step, under the phases.
function traceLines({ label, values, style, isDotted, onset }, steps) {
  const look = { ...(style === null ? { color: theme("grey"), width: 1 } : styleOf(style)), ...(isDotted && { dash: "dot" }) };
  const curve = { x: steps, y: values, name: plain(label), mode: "lines", line: look };
  const dot = { x: [onset], y: [values[steps.indexOf(onset)]], name: `${plain(label)}: onset`, mode: "markers", marker: { size: 9, color: look.color } };
  return onset === null ? [curve] : [curve, dot];
}

fill("trace-run", traced.map(({ name }) => name));
listen(["trace-run"], () => {
  const { sentences, steps, phases, panels } = traced[byId("trace-run").value];
  listSentences("trace-sentences", sentences);
  const shapes = phases.map(({ start, end, shade }) => stripe(start, end, theme("ink"), shade));
  document.querySelectorAll("#trace-charts figure").forEach((figure, index) => show(figure.id, index < panels.length));
  panels.forEach(({ title, isLogarithmic, lines }, index) => {
    const yaxis = axis(title, isLogarithmic ? LOG : { type: "linear" });
    draw(`trace-${index}`, lines.flatMap((each) => traceLines(each, steps)), { xaxis: axis("step"), yaxis, shapes });
    const named = lines.filter(({ style, isDotted }) => style !== null || isDotted);
    legend(`trace-${index}-caption`, named.map(({ label }) => label), named.map((each) => traceLines(each, steps)[0].line));
  });
});
