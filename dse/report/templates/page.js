// Plotly draws the figures. Legends, labels and tooltips are HTML, which wraps on a narrow screen.

const tooltip = document.querySelector("[role=tooltip]");
const select = document.querySelector("select");
// A figure that a finger could zoom would stop the page from scrolling.
const isTouch = matchMedia("(any-pointer: coarse)").matches;
const REACH_PX = 14, MOST_TIPS = 3;
const GLYPHS = {
  solid: "━━", dash: "╸╸╸", dot: "····", dashdot: "━·━",
  circle: "●", "circle-open": "○", square: "■", diamond: "◆", "triangle-up": "▲", x: "✖",
};

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function drawFigure(section) {
  const {data, layout, labels = []} = JSON.parse(section.querySelector("script").textContent);
  const plot = section.querySelector(".figure");
  const config = {responsive: true, displayModeBar: false, staticPlot: isTouch};
  plot.style.height = `${layout.height ?? 340}px`;
  plot.labels = labels;
  Plotly.newPlot(plot, data, {...layout, template, hovermode: false, showlegend: false}, config);
  plot.on("plotly_afterplot", () => drawMarks(plot));
  drawLegend(section.querySelector(".legend"), plot);
  drawMarks(plot);
  const frame = plot.parentElement;
  frame.onmousemove = (event) => showTips(pointsAt(plot, event), event);
  frame.onmouseleave = () => showTips([]);
  frame.onclick = (event) => {
    const points = pointsAt(plot, event);
    showTips(points, event);
    if (points[0]?.trace.choices) choose(points[0].trace.choices[points[0].index]);
  };
}

function drawLegend(legend, plot) {
  plot.data.forEach((trace, index) => {
    if (!trace.name) return;
    const symbol = trace.type === "bar" ? "square" : trace.marker?.symbol ?? "circle";
    const glyph = element("span", {textContent: GLYPHS[trace.marker ? symbol : trace.line.dash]});
    glyph.style.color = (trace.marker ?? trace.line).color;
    const button = element("button", {ariaPressed: "true"});
    button.append(glyph, trace.name);
    button.onclick = () => {
      const visible = button.ariaPressed === "false";
      button.ariaPressed = visible;
      Plotly.restyle(plot, {visible}, [index]);
    };
    legend.append(button);
  });
}

// Return where a value lies, in pixels from the figure's corner.
function pixel(plot, letter, value) {
  const axis = plot._fullLayout[`${letter}axis`];
  return axis._offset + axis.d2p(value);
}

// Return every point that has a tip, with its place. A horizontal bar reaches from x to endX.
function points(plot) {
  const traces = plot.data.filter((trace) => trace.tips && trace.visible !== false);
  return traces.flatMap((trace) => trace.tips.map((tip, index) => {
    const start = trace.base?.[index] ?? 0, size = trace.marker?.size ?? 0;
    return {
      trace, index, tip,
      x: pixel(plot, "x", trace.base ? start : trace.x[index]),
      endX: pixel(plot, "x", start + trace.x[index]),
      y: pixel(plot, "y", trace.y[index]),
      radius: (size[index] ?? size) / 2,
    };
  }));
}

// Return the points under the pointer, the largest first, or else the nearest one.
function pointsAt(plot, event) {
  const box = plot.getBoundingClientRect();
  const x = event.clientX - box.left, y = event.clientY - box.top;
  const near = points(plot).map((point) => {
    const dx = Math.max(point.x - x, x - point.endX, 0);
    // Plotly's mode "none" draws nothing. Such a point stands for its whole column.
    const dy = point.trace.mode === "none" ? 0 : Math.abs(point.y - y);
    const distance = Math.hypot(dx, point.trace.base ? Math.max(0, dy - REACH_PX) : dy);
    return {...point, distance};
  }).sort((a, b) => a.distance - b.distance);
  const under = near.filter((point) => point.distance <= point.radius);
  if (under.length) return under.sort((a, b) => b.radius - a.radius);
  const isNear = (point) => point.trace.mode === "none" || point.distance < point.radius + REACH_PX;
  return near.slice(0, 1).filter(isNear);
}

function showTips(found, event) {
  tooltip.hidden = !found.length;
  if (!found.length) return;
  const tips = found.slice(0, MOST_TIPS).map((point) => point.tip);
  if (found.length > MOST_TIPS) tips.push(`and ${found.length - MOST_TIPS} more`);
  tooltip.textContent = tips.join("\n\n");
  const {clientWidth, clientHeight} = document.documentElement;
  const {offsetWidth: width, offsetHeight: height} = tooltip;
  const below = event.clientY + 16;
  const top = below + height < clientHeight ? below : event.clientY - 16 - height;
  tooltip.style.left = `${Math.max(4, Math.min(event.clientX + 12, clientWidth - width - 4))}px`;
  tooltip.style.top = `${Math.max(0, top)}px`;
}

// Draw the labels with their leaders, and a ring round the chosen design.
function drawMarks(plot) {
  const marks = plot.nextElementSibling;
  const {l, t, w, h} = plot._fullLayout._size;
  const area = {left: l, top: t, right: l + w, bottom: t + h};
  const dots = points(plot), taken = [], shapes = [];
  marks.replaceChildren();
  for (const {text, ...at} of plot.labels) {
    const x = pixel(plot, "x", at.x), y = pixel(plot, "y", at.y);
    if (!covers(area, x, y, 1)) continue;
    const label = marks.appendChild(element("span", {className: "label", textContent: text}));
    const box = freePlace(x, y, label, area, taken, dots);
    taken.push(box);
    Object.assign(label.style, {left: `${box.left}px`, top: `${box.top}px`});
    const [endX, endY] = [clamp(x, box.left, box.right), clamp(y, box.top, box.bottom)];
    shapes.push(`<path d="M${x} ${y}L${endX} ${endY}" stroke-width="0.7"/>`);
  }
  for (const {trace, index, x, y} of dots) {
    if (trace.choices && trace.choices[index] === select.selectedIndex) {
      shapes.push(`<circle class="chosen" cx="${x}" cy="${y}" r="11" stroke-width="2"/>`);
    }
  }
  marks.insertAdjacentHTML("afterbegin", `<svg>${shapes.join("")}</svg>`);
}

// Return a box for the label inside the area: clear of other labels, then of dots, then near.
function freePlace(x, y, {offsetWidth: width, offsetHeight: height}, area, taken, dots) {
  let best;
  for (const distance of [14, 30, 50, 75, 105, 140]) {
    for (let turn = 0; turn < 1; turn += 1 / 16) {
      const dx = Math.sin(2 * Math.PI * turn), dy = -Math.cos(2 * Math.PI * turn);
      const left = clamp(x + dx * distance + (dx - 1) * width / 2, area.left, area.right - width);
      const top = clamp(y + dy * distance + (dy - 1) * height / 2, area.top, area.bottom - height);
      const box = {left, top, right: left + width, bottom: top + height};
      const clashes = taken.filter((other) => overlap(box, other)).length;
      const hidden = dots.filter((dot) => hides(box, dot)).length;
      const cost = 1e6 * clashes + 60 * hidden + 500 * covers(box, x, y, 6) + distance;
      if (!(best?.cost <= cost)) best = {...box, cost};
    }
  }
  return best;
}

const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const overlap = (a, b) =>
  a.left <= b.right && b.left <= a.right && a.top <= b.bottom && b.top <= a.bottom;
const covers = (box, x, y, reach) =>
  overlap(box, {left: x - reach, right: x + reach, top: y - reach, bottom: y + reach});
// A point that stands for a column reaches down to the axis.
const hides = (box, {trace, x, y, radius}) => trace.mode === "none"
  ? overlap(box, {left: x - 6, right: x + 6, top: y, bottom: Infinity})
  : covers(box, x, y, radius);

// The address holds the choice, so Back and Reload bring the same design back.
function choose(index) {
  history.replaceState(null, "", `#design-${index + 1}`);
  showChoice();
}

function showChoice() {
  const index = location.hash.match(/^#design-(\d+)$/)?.[1] - 1;
  const section = select.closest("section"), plot = section.querySelector(".figure");
  select.selectedIndex = select.options[index] ? index : select.dataset.first;
  section.querySelectorAll(".choice").forEach((choice, at) => {
    choice.hidden = at !== select.selectedIndex;
  });
  if (plot) drawMarks(plot);
}

async function copyCommand(button) {
  const command = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(command.textContent);
    button.textContent = "Copied";
  } catch {  // A page that is served over plain HTTP has no clipboard.
    getSelection().selectAllChildren(command);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  setTimeout(() => { button.textContent = "Copy"; }, 1500);
}

// Empty cells go last, and text after numbers, in either direction.
function sortBy(header) {
  const body = header.closest("table").tBodies[0];
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  const {compare} = new Intl.Collator("en", {numeric: true});
  const rank = (cell) => cell.dataset.number ? 0 : cell.textContent ? 1 : 2;
  for (const other of header.parentElement.cells) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const cells = [...body.rows].map((row) => row.cells[header.cellIndex]);
  cells.sort((a, b) => rank(a) - rank(b) || sign * (
    rank(a) ? compare(a.textContent, b.textContent) : a.dataset.number - b.dataset.number
  ));
  body.append(...cells.map((cell) => cell.parentElement));
}

for (const plot of document.querySelectorAll(".figure")) drawFigure(plot.closest("section"));
for (const header of document.querySelectorAll("th")) header.onclick = () => sortBy(header);
for (const button of document.querySelectorAll(".command button")) {
  button.onclick = () => copyCommand(button);
}
for (const button of document.querySelectorAll(".more")) {
  button.onclick = () => button.previousElementSibling.classList.remove("tall");
}
addEventListener("scroll", () => showTips([]));
if (select) {
  select.onchange = () => choose(select.selectedIndex);
  addEventListener("pageshow", showChoice);
  addEventListener("hashchange", showChoice);
  for (const link of document.querySelectorAll("a[href^='#design-']")) {
    link.onclick = () => setTimeout(() => select.closest("section").scrollIntoView());
  }
  showChoice();
}
