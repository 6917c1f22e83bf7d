// Building and updating the document. Strings only ever become text nodes or attribute values.

const SVG_TAGS = new Set(["svg", "path"]);
const HANDLERS = ["onclick", "onchange", "oninput", "onsubmit", "onkeydown", "onpointermove", "onpointerleave", "onblur", "onload"];
const LEFT_ALONE = new Set(["style", "open", "width", "height"]);
const $ = (selector) => document.querySelector(selector);

/** `h("p.note", {title: "x"}, "text", child)`. Children that are false or null are left out. */
function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  for (const [name, value] of Object.entries(rest[0]?.constructor === Object ? rest.shift() : {})) {
    if (name === "style") Object.assign(node.style, value);
    else if (HANDLERS.includes(name)) node[name] = value;
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...rest.flat(Infinity).filter((child) => child !== false && child != null));
  return node;
}

/** Make the children of `old` match those of `fresh` in place, so that focus, scrolling and selections survive. */
function patch(old, fresh) {
  const key = (node) => `${node.nodeName} ${node.dataset?.key}`;
  const wanted = [...fresh.childNodes];
  const wantedKeys = new Set(wanted.map(key));
  for (const node of [...old.childNodes]) if (!wantedKeys.has(key(node))) node.remove();
  wanted.forEach((node, place) => {
    const standing = old.childNodes[place];
    if (!standing || key(standing) !== key(node)) old.insertBefore(node, standing ?? null);
    else if (node.nodeType !== Node.TEXT_NODE) patchElement(standing, node);
    else if (standing.data !== node.data) standing.data = node.data;
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

function patchElement(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (LEFT_ALONE.has(name) || old.getAttribute(name) === value) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if (old.type === "search" && old !== document.activeElement) old.value = fresh.value;
  if (old.style.cssText !== fresh.style.cssText) old.style.cssText = fresh.style.cssText;
  for (const name of HANDLERS) old[name] = fresh[name];
  patch(old, fresh);
}

function section(title, tools, ...children) {
  return h("section", { "data-key": title, "aria-label": title }, h("div.heading", h("h2", title), tools), children);
}

/** A header that starts with ">" is of a column of figures. */
function table(headers, rows) {
  const cell = (tag, place) => (headers[place].startsWith(">") ? `${tag}.figure` : tag);
  return h("div.scrolls", h("table",
    h("thead", h("tr", headers.map((text, place) => h(cell("th", place), { scope: "col" }, text.replace(">", ""))))),
    h("tbody", rows.map((row) => h("tr", row.map((value, place) => h(cell("td", place), value)))))));
}

function definitions(pairs) {
  return h("dl", pairs.map(([term, value]) => [h("dt", term), h("dd", value)]));
}
