// Sorts the table of runs by the heading that is pressed.
byId("runs").querySelectorAll("thead th").forEach((heading, column, headings) => {
  heading.querySelector("button").addEventListener("click", () => {
    const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    const keyOf = (row) => row.cells[column].dataset.order ?? row.cells[column].textContent;
    const compare = (a, b) => (isNaN(a) || isNaN(b) ? a.localeCompare(b, "en", { numeric: true }) : Math.sign(a - b) || 0);
    const body = byId("runs").tBodies[0];
    body.append(...[...body.rows].sort((a, b) => direction * compare(keyOf(a), keyOf(b))));
  });
});
