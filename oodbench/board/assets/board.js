// The navigation, and each board's table with its controls.
const DATA = JSON.parse(document.getElementById("data").textContent);
const main = document.getElementById("main");
const NAMES = new Map(Object.entries({
  auroc: "AUROC", fpr95: "FPR95", aupr_in: "AUPR in", aupr_out: "AUPR out", macro_f1: "Macro-F1", f1: "F1",
  fpr95_known_positive: "FPR95, known as positive", detection_rate: "Detected", false_alarm_rate: "False alarms",
}));
const LOWER_IS_BETTER = /^(fpr95|false_|time_to)/, NO_RATE = /^(time_to|(true|false)_(pos|neg))/;
const PROMISES = { kept: "✓ kept", "within chance": "≈ within chance", broken: "✗ broken" };

// A metric is chosen without its alpha, which has its own control: "detection_rate@/MD".
const withoutAlpha = name => name.replace(/^([^/@]*@)[^/]*/, "$1");
function metricName(metric) {
  const [base, ...kind] = metric.split("/"), plain = base.replace("@", "");
  const name = NAMES.get(plain) ?? plain[0].toUpperCase() + plain.slice(1).replaceAll("_", " ");
  return kind.length ? `${name}: ${kind.join("/")}` : name;
}
const seconds = value => (value < 0.1 ? "<0.1" : value.toFixed(value < 10 ? 1 : 0));

function columns(state, rows) {
  const key = metric => metric.replace(/^([^/@]*@)/, `$1${state.alpha}`);
  const ofMetric = (metric, style) => ({
    id: metric, name: metricName(metric), style, ascending: LOWER_IS_BETTER.test(metric),
    value: row => row.metrics[key(metric)],
    partial: row => row.partial[key(metric)],
    show: row => [row.metrics[key(metric)]?.toFixed(NO_RATE.test(metric) ? 0 : 3) ?? "n/a",
      row.partial[key(metric)] && html("span", { class: "mark" }, row.partial[key(metric)])],
  });
  const chosen = ofMetric(state.metric), interval = row => row.intervals[key(state.metric)];
  const ends = rows.flatMap(row => interval(row) ?? chosen.value(row) ?? []);
  const low = Math.min(...ends), at = value => `${(100 * (value - low)) / (Math.max(...ends) - low || 1)}%`;
  const bar = row => chosen.value(row) !== undefined && svg("svg", { "aria-hidden": true },
    interval(row) && svg("line", { x1: at(interval(row)[0]), x2: at(interval(row)[1]), y1: 7, y2: 7, stroke: "currentColor", "stroke-width": 2, opacity: 0.55 }),
    svg("circle", { cx: at(chosen.value(row)), cy: 7, r: 4, fill: "currentColor" }));
  const promise = row => row.promises[state.alpha];
  const time = (step, name) => ({ id: step, name, style: "minor", ascending: true, value: row => row.seconds[step], show: row => seconds(row.seconds[step]) });
  return [
    { id: "label", name: "Method", ascending: true, value: row => row.label },
    { id: "tier", name: "Tier", ascending: true, value: row => row.tier ?? undefined, show: row => html("span", { class: "tier" }, row.tier ?? "–") },
    { id: "rank", name: "Rank", ascending: true, value: row => row.rank_interval[0] + row.rank_interval[1],
      show: row => [...new Set(row.rank_interval)].join("–") },
    { ...chosen, show: row => html("b", {}, chosen.show(row)) },
    rows.some(interval) && { name: "95% interval", show: row => interval(row)?.map(end => end.toFixed(3)).join("–") },
    { name: "", style: "range", show: bar },
    ...["auroc", "fpr95", "detection_rate@", "false_alarm_rate@"].filter(m => m !== state.metric).map(m => ofMetric(m)),
    { id: "promise", name: "Promise", style: "left", ascending: true, value: row => Object.keys(PROMISES).indexOf(promise(row)),
      show: row => html("span", { class: promise(row) === "broken" ? "warn" : null }, PROMISES[promise(row)] ?? "n/a") },
    { id: "seeds", name: "Seeds", style: "minor", value: row => row.seeds.length, show: row => row.seeds.length },
    time("fit", "Fit (s)"), time("score", "Score (s)"),
  ].filter(Boolean);
}

function rowDetails(row) {
  const listed = values => Object.entries(values).filter(([name]) => name !== "name")
    .map(([name, value]) => `${name}=${typeof value === "string" ? value : JSON.stringify(value)}`).join(", ");
  const facts = [
    ["Paper", row.paper],
    ["Command", row.command ? html("code", {}, row.command) : "Run from Python"],
    ...[["scorer", row.settings.scorer], ...Object.entries(row.settings).filter(([kind]) => kind !== "scorer")].map(([kind, values]) =>
      [kind.startsWith("shifts.") ? "Shift" : kind[0].toUpperCase() + kind.slice(1), [html("b", {}, values.name), " ", listed(values)]]),
    ["Seeds", row.seeds.join(", ")],
    ["Code", listed(row.code)],
    ["Libraries", listed(row.versions)],
    ["Time", `${seconds(row.seconds.fit)} s to fit and ${seconds(row.seconds.score)} s to score, on ${listed(row.hardware)}`],
  ].filter(fact => fact[1]);
  return html("div", {},
    html("dl", {}, facts.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)])),
    html("div", { class: "figures" }, row.figures.map(figure => chart(figure)), pictures([row])));
}

function pictures(rows) {
  const shown = new Map(rows.flatMap(row => Object.entries(row.pictures).map(([name, src]) =>
    [src.split("/").at(-1), [src, `${name} (${row.label})`]])).reverse());
  return [...shown.values()].map(([src, alt]) =>
    html("figure", { class: "card wide" }, html("figcaption", {}, alt), html("img", { src, alt })));
}

function tableRow(row, shown, state) {
  const more = () => html("tr", {}, html("td", { class: "more", colspan: shown.length }, rowDetails(row)));
  const toggle = ({ target }) => {
    const opening = !state.open.delete(row);
    target.setAttribute("aria-expanded", opening);
    if (opening) state.open.add(row) && line.after(more());
    else line.nextSibling.remove();
  };
  const line = html("tr", { class: row.tier === 1 ? "row best" : "row" },
    html("th", { scope: "row" }, html("button", { "aria-expanded": state.open.has(row), click: toggle }, row.label),
      row.marks.map(mark => html("span", { class: "mark" }, mark))),
    shown.slice(1).map(column => html("td", { class: column.style }, column.show(row))));
  return state.open.has(row) ? [line, more()] : line;
}

function showBoard(board) {
  const rows = board.rows.map((row, index) => ({ ...row, index }));
  const state = { metric: "auroc", alpha: board.alpha, search: "", sort: "auroc", reversed: false, open: new Set() };
  const [table, figures, count] = [html("table"), html("div", { class: "figures" }), html("p", { class: "soft", role: "status" })];
  const update = change => {
    Object.assign(state, change);
    const words = state.search.toLowerCase().split(",").map(word => word.trim()).filter(Boolean);
    const found = rows.filter(row => !words.length || words.some(word => row.label.toLowerCase().includes(word)));
    const shown = columns(state, found), by = shown.find(column => column.id === state.sort);
    const sign = !!by.ascending === state.reversed ? -1 : 1;
    found.sort((a, b) => {
      const [x, y] = [by.value(a), by.value(b)];
      // A mean over only some seeds leaves out the seeds that went worst, so it follows the whole ones.
      return (x === undefined) - (y === undefined) || !!by.partial?.(a) - !!by.partial?.(b) || sign * ((x > y) - (x < y));
    });
    const heading = column => html("th",
      { scope: "col", class: column.style, "aria-sort": column === by ? (sign > 0 ? "ascending" : "descending") : null },
      !column.id ? column.name : html("button", { click: () => {
        update({ sort: column.id, reversed: column === by && !state.reversed });
        table.querySelector("th[aria-sort] button").focus();
      } }, column.name));
    table.replaceChildren(html("thead", {}, html("tr", {}, shown.map(heading))),
      html("tbody", {}, found.map(row => tableRow(row, shown, state))));
    figures.replaceChildren(...board.figures.map(figure => chart(figure, found)).filter(Boolean), ...pictures(found));
    count.textContent = `${found.length} of ${rows.length} rows`;
  };
  const metrics = [...new Set(rows.flatMap(row => Object.keys(row.metrics).map(withoutAlpha)))]
    .filter(metric => !/_(low|high)@/.test(metric)).sort((a, b) => a.includes("/") - b.includes("/"));
  const choice = (label, values, name, current, change) => html("label", {}, label,
    html("select", { change: ({ target }) => update(change(target.value)) },
      values.map(value => html("option", { value, selected: value === current ? "" : null }, name(value)))));
  update({});
  return [
    html("h1", {}, board.title), html("p", { class: "soft" }, board.about.join(" ")),
    html("div", { class: "controls" },
      html("label", {}, "Search", html("input", { type: "search", placeholder: "knn, energy", input: ({ target }) => update({ search: target.value }) })),
      choice("Metric", metrics, metricName, state.metric, metric => ({ metric, sort: metric, reversed: false })),
      choice("Alpha", board.alphas, String, state.alpha, alpha => ({ alpha })), count),
    scrolling("Ranking", table), html("p", { class: "soft" }, DATA.introduction),
    board.notes.length > 0 && html("details", { class: "soft", open: board.notes.length < 6 ? "" : null },
      html("summary", {}, "Notes on the data, the rows and the thresholds"), html("ul", {}, board.notes.map(note => html("li", {}, note)))),
    board.quoted && html("section", { class: "quoted" }, html("h2", {}, board.quoted.title), plainTable(board.quoted)),
    html("h2", {}, "Figures"), html("p", { class: "soft" }, "Curves follow the table's first six rows. Sort or search to choose others."), figures,
    board.tables.length > 0 && html("h2", {}, "More tables"),
    board.tables.map(each => html("details", {}, html("summary", {}, each.title), plainTable(each))),
  ];
}

const showOverview = overview => [
  html("h1", {}, "Overview"),
  html("p", { class: "soft" }, `${overview.title}. Boards hold different methods, so the mean is only a rough guide.`),
  plainTable(overview),
];

const views = new Map([
  ...(DATA.overview ? [["Overview", () => showOverview(DATA.overview)]] : []),
  ...DATA.boards.map(board => [board.title, () => showBoard(board)]),
].map(([title, show], n, all) => {
  const name = encodeURIComponent(title);
  return [all.findIndex(view => view[0] === title) < n ? `#${name}-${n}` : `#${name}`, { title, show }];
}));

function route() {
  const current = views.has(location.hash) ? location.hash : [...views.keys()][0];
  const warning = DATA.damaged > 0 && html("p", { class: "warn" }, `Left out as unreadable: ${DATA.damaged} result files. \`oodbench leaderboard\` names them.`);
  main.replaceChildren();
  fill(main, {}, [warning, views.get(current)?.show() ?? []]);
  for (const link of links.querySelectorAll("a")) {
    if (link.getAttribute("href") === current) link.setAttribute("aria-current", "page");
    else link.removeAttribute("aria-current");
  }
  picker.value = current;
  scrollTo(0, 0);
}
const links = fill(document.getElementById("links"), {}, [...views].map(([href, view]) => html("li", {}, html("a", { href }, view.title))));
const picker = fill(document.getElementById("boards"), { change: () => (location.hash = picker.value) },
  [...views].map(([value, view]) => html("option", { value }, view.title)));
document.getElementById("skip").addEventListener("click", () => main.focus());
addEventListener("hashchange", route);
route();
