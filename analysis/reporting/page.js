"use strict";
const [index, ...packs] = document.querySelectorAll('script[type="application/json"]');
const finder = document.getElementById("find");
const dialog = document.querySelector("dialog");
let catalogue;
const listing = () => (catalogue ??= JSON.parse(index.textContent));

// Other people's text reaches the page only through textContent.
function add(parent, tag, text, style = "") {
  if (text) parent.append(Object.assign(document.createElement(tag), { textContent: text, className: style }));
}

function show(item) {
  const { items, per_pack } = listing();
  const position = items.indexOf(item);
  const body = dialog.lastElementChild;
  document.getElementById("opened").textContent = item;
  body.replaceChildren();
  if (position < 0) {
    add(body, "p", "No item of that name has a score.", "note");
  } else {
    const [strings, pack] = JSON.parse(packs[Math.floor(position / per_pack)].textContent);
    for (const answer of pack[position % per_pack]) {
      const [asked, served, missing, reply, ...scores] = answer.map((at) => strings[at]);
      add(body, "h4", asked);
      add(body, "p", served, "note");
      add(body, "p", missing && `No valid answer: ${missing}`, "warning");
      scores.forEach((text, at) => (at % 2 ? add(body, "blockquote", text) : add(body, "p", text, "remark")));
      add(body, "pre", reply);
    }
  }
  if (!dialog.open) dialog.showModal();
}

function follow() {
  if (location.hash.startsWith("#item=")) show(decodeURIComponent(location.hash.slice(6)));
}

finder.hidden = false;
finder.addEventListener("submit", (event) => {
  event.preventDefault();
  show(finder.elements[0].value.trim());
});
for (const name of ["input", "focusin"]) {
  finder.addEventListener(name, () => {
    const typed = finder.elements[0].value.toLowerCase();
    const found = listing().items.filter((item) => item.toLowerCase().includes(typed));
    document.getElementById("names").replaceChildren(...found.slice(0, 30).map((item) => new Option(item)));
  });
}
dialog.addEventListener("close", () => history.replaceState(null, "", "#"));
addEventListener("hashchange", follow);
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((one) => (one.open = true)));
follow();
