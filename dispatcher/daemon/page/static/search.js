// Finding attempts and cells. The choice is kept in the address.

const FILTERS = {
  "": "All attempts", held: "Held", estimated: "Estimated", failed: "Failed", in_doubt: "In doubt",
  invalid: "Invalid replies", in_flight: "In flight", overran: "Above their worst case",
};

function searchFor(choices, scroll = false) {
  choose({ page: 1, ...choices }, "found");
  if (scroll) $("section[aria-label=Attempts]").scrollIntoView({ block: "start" });
}

function attemptsSection({ status, gateway }) {
  const { found } = state.view.data, { q, seat, show } = state.view;
  const select = (name, label, chosen, options) => h("select", { "aria-label": label, onchange: (event) => searchFor({ [name]: event.target.value }) },
    options.map(([value, text]) => h("option", { value, "data-key": `${value} ${value === chosen}`, selected: value === chosen }, text)));
  const onsubmit = (event) => {
    event.preventDefault();
    const number = event.target.elements.q.value.match(/^\s*#(\d{1,15})\s*$/)?.[1];
    if (number) chooseAttempt(Number(number), null);
  };
  const hint = gateway ? "Request id, or #attempt" : "Item, cell, request id or #attempt";
  const form = h("form.actions.search", { role: "search", onsubmit, "data-key": "search" },
    h("input.small", { name: "q", type: "search", value: q, maxlength: 1000, placeholder: hint, "aria-label": "Search", oninput: (event) => /^\s*#\d*\s*$/.test(event.target.value) || searchFor({ q: event.target.value }) }),
    select("seat", "Seat", seat, [["", "All seats"], ...Object.keys(status.seats).map((name) => [name, name])]),
    select("show", "Show", show, Object.entries(FILTERS)));
  const turn = (label, page) => h("button.small", { disabled: page < 1 || page > found.pages, onclick: () => searchFor({ page }) }, label);
  const tools = found && h("span.actions",
    h("span.quiet", { role: "status" }, `${count(found.attempt_count)} of ${count(status.attempts)}`),
    turn("Newer", found.page - 1), turn("Older", found.page + 1));
  return section("Attempts", tools, form, found && [
    found.cell_count > 0 && foundCells(found),
    found.attempts.length
      ? attemptsTable(found.attempts, gateway)
      : h("p.quiet", status.attempts ? "No attempt matches." : "Nothing has been sent."),
  ]);
}

function foundCells({ cells, cell_count: all }) {
  return h("div.found", { "data-key": "cells" },
    h("p.label", all > cells.length ? `The first ${cells.length} of ${count(all)} cells` : counted(all, "cell")),
    h("ul", cells.map(({ id, state: name }) =>
      h("li", h(`i.${name}`), h("button.link", { onclick: () => chooseCell({ id }, { scroll: true }) }, id), " ", h("span.quiet", stateName(name))))));
}

function attemptsTable(attempts, gateway) {
  const places = Math.max(2, ...attempts.map((row) => row.committed.split(".")[1]?.length ?? 0));
  return table(["Attempt", "Seat", gateway ? "Model" : "Item", "Outcome", ">Committed"], attempts.map((row) => [
    h("button.link", { "aria-label": `Attempt ${row.number}`, onclick: () => chooseAttempt(row.number, null) }, String(row.number)),
    row.seat,
    gateway ? row.model : row.item,
    row.outcome,
    [dollars(row.committed, places), " ", h("span.quiet", row.basis)],
  ]));
}
