// Draws the figures that figures.py describes.
const DASHES = ["", "7 3", "8 3 2 3", "2 3", "13 3", "5 2 1 2 1 2", "1 5"];
const MARKERS = [
  "M-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0", "M-3-3h6v6h-6z", "M0-4.3l4.3 4.3L0 4.3-4.3 0z",
  "M0-4.3l4 7.3h-8z", "M0 4.3l4-7.3h-8z", "M-1.3-4h2.6v2.7h2.7v2.6h-2.7v2.7h-2.6v-2.7h-2.7v-2.6h2.7z",
  "M-4.3 0l7.3-4v8z",
];
const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [380, 262, 50, 360, 10, 222];
const ROWS_DRAWN = 6, ROWS_IN_HEAT_MAP = 60;

function axis(values, log, zero, start, end) {
  const scaled = log ? Math.log10 : value => value;
  const points = [...values, ...(zero && !log ? [0] : [])].map(scaled).filter(Number.isFinite);
  let low = points.reduce((a, b) => Math.min(a, b)), high = points.reduce((a, b) => Math.max(a, b));
  const half = Math.max(Math.abs(low), 1) / 2; // for values that are equal, or differ only by rounding
  if (high - low <= 1e-10 * Math.abs(high)) [low, high] = zero && !log ? [0, 1] : [low - half, high + half];
  const rough = (high - low) / 5, power = 10 ** Math.floor(Math.log10(rough));
  const step = log ? Math.ceil(rough) : power * [1, 2, 5, 10].find(n => n * power >= rough * 0.999);
  [low, high] = [Math.floor(low / step + 1e-9), Math.ceil(high / step - 1e-9)];
  const ticks = Array.from({ length: high - low + 1 }, (_, n) => (low + n) * step);
  return {
    ticks: ticks.map(tick => Number((log ? 10 ** tick : tick).toPrecision(12))),
    at: value => +(start + ((scaled(value) / step - low) / (high - low)) * (end - start)).toFixed(1),
  };
}

function tickText(value) {
  const size = Math.abs(value);
  return size && (size < 1e-3 || size >= 1e5) ? value.toExponential().replace("e+", "e") : String(value);
}

function grid(figure, x, y) {
  const rule = (x1, x2, y1, y2) => svg("line", { x1, x2, y1, y2, stroke: "var(--line)" });
  const text = (attributes, words) => svg("text", { "text-anchor": "middle", ...attributes }, words);
  return [
    x.ticks.flatMap(t => [rule(x.at(t), x.at(t), TOP, BOTTOM), text({ x: x.at(t), y: BOTTOM + 15 }, tickText(t))]),
    y.ticks.flatMap(t => [
      rule(LEFT, RIGHT, y.at(t), y.at(t)),
      text({ x: LEFT - 5, y: y.at(t) + 4, "text-anchor": "end" }, tickText(t)),
    ]),
    text({ x: (LEFT + RIGHT) / 2, y: HEIGHT - 5 }, figure.x),
    text({ transform: `translate(10 ${(TOP + BOTTOM) / 2}) rotate(-90)` }, figure.y),
  ].flat();
}

function strokes(kind, series, points) {
  const joint = ([x, y], n) => (!n ? `M${x} ${y}` : kind === "step" ? `H${x}V${y}` : `L${x} ${y}`);
  const d = points.map(joint).join(""), style = series.muted ? 0 : series.style;
  const colour = series.muted ? "var(--faint)" : `var(--c${style})`, size = points.length > 9 ? 0.75 : 1.1;
  return svg("g", {}, svg("title", {}, series.label),
    series.filled && svg("path", { d, fill: colour, opacity: 0.18 }),
    kind !== "points" && svg("path", { d, fill: "none", stroke: colour, "stroke-width": 1.8, "stroke-dasharray": DASHES[style] }),
    ["points", "dots"].includes(kind) && points.map(([x, y]) =>
      svg("path", { d: MARKERS[style], fill: colour, transform: `translate(${x} ${y}) scale(${size})` })));
}

// `rows` are those that the table shows, in its order.
function chart(figure, rows = []) {
  const byRow = new Map(figure.series.filter(s => "row" in s).map(s => [s.row, s]));
  let series = byRow.size
    ? rows.filter(row => byRow.has(row.index)).map(row => ({ ...byRow.get(row.index), label: row.label }))
    : figure.series.map(each => ({ ...each }));
  if (!series.length) return null;
  if (figure.kind === "heat") return heatMap(figure, series.slice(0, ROWS_IN_HEAT_MAP));
  if (byRow.size) series = series.map((s, n) => ({ ...s, muted: n >= ROWS_DRAWN })).filter(s => figure.others || !s.muted);
  series.filter(s => !s.muted).forEach((s, n) => (s.style = n % DASHES.length));
  series.forEach(s => (s.x ??= s.y.map((_, n) => n * s.step)));

  const [across, level] = [figure.x_marks, figure.y_marks].map(marks => Object.entries(marks ?? {}));
  const xs = [...series.flatMap(s => s.x), ...across.map(mark => mark[1])];
  const ys = [...series.flatMap(s => s.y), ...level.map(mark => mark[1]), ...(figure.diagonal ? xs : [])];
  const x = axis(xs, figure.log_x, figure.diagonal, figure.bare ? 6 : LEFT, RIGHT);
  const y = axis(ys, figure.log_y, figure.zero, figure.bare ? HEIGHT - 6 : BOTTOM, TOP);
  const corner = Math.min(x.ticks.at(-1), y.ticks.at(-1));
  const rule = (d, stroke) => svg("path", { d, stroke, "stroke-width": 1.2 });
  const drawing = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": figure.title },
    !figure.bare && grid(figure, x, y),
    figure.diagonal && rule(`M${x.at(0)} ${y.at(0)}L${x.at(corner)} ${y.at(corner)}`, "var(--faint)"),
    [...series].reverse().sort((a, b) => !!b.muted - !!a.muted)
      .map(s => strokes(figure.kind, s, s.x.map((value, n) => [x.at(value), y.at(s.y[n])]))),
    across.map(mark => rule(`M${x.at(mark[1])} ${TOP}V${BOTTOM}`, "var(--ink)")),
    level.map(mark => rule(`M${LEFT} ${y.at(mark[1])}H${RIGHT}`, "var(--ink)")));

  const key = (sample, label) => html("li", {}, svg("svg", { width: 26, height: 12, "aria-hidden": true }, sample), label);
  const named = new Map(series.filter(s => !(byRow.size && s.muted)).map(s => [s.label, s]));
  const samplePoints = figure.kind === "points" ? [[13, 6]] : [[4, 6], [22, 6]];
  return html("figure", { class: "card" }, html("figcaption", {}, figure.title), drawing,
    html("ul", { class: "legend" },
      [...named].map(([label, s]) => key(strokes(figure.kind, s, samplePoints), label)),
      across.map(mark => key(rule("M13 0V12", "var(--ink)"), mark[0])),
      level.map(mark => key(rule("M4 6H22", "var(--ink)"), mark[0]))));
}

function heatMap(figure, series) {
  const cell = (value, partial) => {
    const depth = Math.max((value ?? 0) - 0.5, 0) ** 2 * 4;
    const style = `background: rgb(var(--heat) / ${depth.toFixed(2)});` + (depth > 0.68 ? "color: #fff" : "");
    return html("td", { style }, value === null ? "" : value.toFixed(2), partial && ` (${partial})`);
  };
  return html("figure", { class: "card wide" }, html("figcaption", {}, figure.title),
    html("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": figure.title },
      html("table", { class: "heat" },
        html("thead", {}, html("tr", {}, ["Method", ...figure.columns].map(name => html("th", { scope: "col" }, name)))),
        html("tbody", {}, series.map(s => html("tr", {}, html("th", { scope: "row" }, s.label), s.y.map((value, n) => cell(value, s.partial?.[n]))))))));
}
