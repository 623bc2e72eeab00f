// Elements are built from nodes and text, never from markup, so users' names stay text.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== undefined && value !== null) node.setAttribute(name, value);
  }
  node.append(...children.flat(2).filter(child => child || child === 0));
  return node;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const scrolling = (label, ...children) =>
  html("div", { class: "card scroll", tabindex: 0, role: "region", "aria-label": label }, children);

function plainTable({ title, header, rows }) {
  return scrolling(title, html("table", {},
    html("thead", {}, html("tr", {}, header.map(name => html("th", { scope: "col" }, name)))),
    html("tbody", {}, rows.map(([first, ...cells]) =>
      html("tr", {}, html("th", { scope: "row" }, first), cells.map(cell => html("td", {}, cell)))))));
}
