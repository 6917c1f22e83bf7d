"use strict";
const [index, ...packs] = document.querySelectorAll('script[type="application/json"]');
const finder = document.getElementById("find");
const dialog = document.querySelector("dialog");
let catalogue;
const listing = () => (catalogue ??= JSON.parse(index.textContent));

const ITEMS_AT_ONCE = 10;
const MAX_MATCHES = 200;
const body = dialog.lastElementChild;
const unpacked = new Map();

// Other people's text reaches the page only through textContent.
function add(parent, tag, text, style = "") {
  if (!text) return null;
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className: style }));
}

function addLink(parent, tag, item) {
  const link = add(parent.appendChild(document.createElement(tag)), "a", item);
  link.addEventListener("click", (event) => {
    event.preventDefault();
    location.hash = link.hash;
  });
  link.href = `#item=${encodeURIComponent(item)}`;
}

function matching(typed) {
  return listing().items.filter((item) => item.toLowerCase().includes(typed.toLowerCase()));
}

// With a row, only the answers and scores that it is computed from.
function addAnswers(position, row) {
  const { per_pack } = listing();
  const number = Math.floor(position / per_pack);
  if (!unpacked.has(number)) unpacked.set(number, JSON.parse(packs[number].textContent));
  const [strings, pack] = unpacked.get(number);
  for (const answer of pack[position % per_pack]) {
    const [asked, served, missing, reply, ...scores] = answer.map((at) => strings[at]);
    if (row && !row.asked.has(asked)) continue;
    add(body, "h4", asked);
    add(body, "p", served, "note");
    add(body, "p", missing, "warning");
    for (let at = 0; at < scores.length; at += 2) {
      if (row && !row.scored.some((name) => scores[at].startsWith(`${name}: `))) continue;
      add(body, "p", scores[at], "remark");
      add(body, "blockquote", scores[at + 1]);
    }
    add(body, "pre", reply);
  }
}

function showItem(typed) {
  const { items } = listing();
  const found = items.includes(typed) ? [typed] : matching(typed);
  if (found.length === 1) {
    addAnswers(items.indexOf(found[0]));
    return found[0];
  }
  const more = found.length > MAX_MATCHES ? ` These are the first ${MAX_MATCHES}.` : "";
  add(body, "p", `${found.length || "No"} items with replies have this in their id.${more}`, "note");
  const list = body.appendChild(document.createElement("ul"));
  for (const item of found.slice(0, MAX_MATCHES)) addLink(list, "li", item);
  return typed;
}

function showRow(address) {
  const { items, rows, names } = listing();
  if (!Object.hasOwn(rows, address)) return "This report has no such row";
  const [title, runs, asked, scored] = rows[address];
  const row = { asked: new Set(asked.map((at) => names[at])), scored: scored.map((at) => names[at]) };
  const waiting = runs.flatMap(([first, count]) => Array.from({ length: count }, (_, step) => first + step));
  add(body, "p", `Items behind this number: ${waiting.length.toLocaleString("en")}.`, "note");
  (function showMore() {
    for (const position of waiting.splice(0, ITEMS_AT_ONCE)) {
      addLink(body, "h3", items[position]);
      addAnswers(position, row);
    }
    add(body, "button", waiting.length && "Show more")?.addEventListener("click", (event) => {
      event.target.remove();
      showMore();
    });
  })();
  return title;
}

// The address alone says what is open, so Back and Forward work.
const opened = () => /^#(item|row)=(.*)/s.exec(location.hash);

function follow() {
  if (!opened()) return dialog.close();
  const [, kind, name] = opened();
  body.replaceChildren();
  const item = () => new URLSearchParams(`item=${name.replace(/[+&]/g, encodeURIComponent)}`).get("item");
  document.getElementById("opened").textContent = kind === "row" ? showRow(name) : showItem(item());
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}

finder.hidden = false;
finder.addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = `item=${encodeURIComponent(finder.elements[0].value.trim())}`;
  follow();
});
for (const name of ["input", "focusin"]) {
  finder.addEventListener(name, () => {
    const found = matching(finder.elements[0].value.trim());
    document.getElementById("names").replaceChildren(...found.slice(0, 30).map((item) => new Option(item)));
  });
}
dialog.addEventListener("close", () => {
  if (opened() && !dialog.open) history.replaceState(null, "", `${location.href.split("#")[0]}#`);
});
addEventListener("hashchange", follow);
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((one) => (one.open = true)));
follow();
