function showChoice(section) {
  section.querySelector("pre").textContent = section.querySelector("select").value;
}

function sortBy(header) {
  const body = header.closest("table").tBodies[0];
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  for (const other of header.parentElement.cells) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const rows = [...body.rows].sort((...pair) => {
    const [a, b] = pair.map((row) => row.cells[header.cellIndex]);
    if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
    const difference = a.dataset.number - b.dataset.number;
    return sign * (isNaN(difference) ? a.textContent.localeCompare(b.textContent) : difference);
  });
  body.append(...rows);
}

for (const section of document.querySelectorAll("section")) {
  const select = section.querySelector("select");
  const plot = section.querySelector(".figure");
  if (select) {
    select.onchange = () => showChoice(section);
    showChoice(section);
  }
  if (plot) {
    const {data, layout} = JSON.parse(section.querySelector("script").textContent);
    plot.style.height = `${layout?.height ?? 360}px`;
    Plotly.newPlot(plot, data, {...layout, template}, {responsive: true, displayModeBar: false});
    if (select) plot.on("plotly_click", ({points: [{customdata}]}) => {
      if (!Number.isInteger(customdata)) return;
      select.selectedIndex = customdata;
      showChoice(section);
    });
  }
  for (const header of section.querySelectorAll("th")) {
    const column = `td:nth-child(${header.cellIndex + 1})[data-number]`;
    header.classList.toggle("numbers", section.querySelector(column) !== null);
    header.onclick = () => sortBy(header);
  }
}
