// The first view: every experiment, and the limits that they share.

const badge = (text) => h("span.badge", { "data-state": text }, text);
const badges = (status) => h("span.badges", badge(status.state), status.simulated && badge("simulated"));

function overview() {
  const { experiments, shared } = state.view.data;
  return [
    h("h1", "Experiments"),
    experiments?.length === 0 && h("p.empty", "No experiment yet. ", h("code", "earmark run DESIGN"), " freezes one and starts it."),
    experiments?.length > 0 && h("ul.experiments", experiments.toReversed().map(experimentRow)),
    shared && section("Shared limits", dayChoice(shared), limitsAndChart(shared.charts)),
  ];
}

function experimentRow(status) {
  const { id, title, cells, spend } = status, waiting = state.pulse?.waiting[id];
  return h("li", { "data-key": id }, h("a", { href: `#/experiments/${encodeURIComponent(id)}` },
    h("span.name", h("b", id), " ", badges(status), h("span.quiet.under", typeof waiting === "string" ? capitalised(waiting) : title)),
    h("span",
      cells.total ? [count(cells.valid), h("span.quiet", ` of ${counted(cells.total, "cell")} valid`)] : counted(status.attempts, "call"),
      cells.total > 0 && meter(Object.values(STATES).map((name) => [name, cells[name]]), cells.total)),
    h("span", dollars(spend.committed), h("span.quiet", ` of ${dollars(spend.cap)}`),
      moneyMeter(BASES.map((basis) => Number(spend[basis])), Number(spend.cap)))));
}

function dayChoice({ day, days }) {
  const onchange = (event) => {
    change({ day: event.target.value, chart: "day" });
    refresh();
  };
  return days.length > 1 && h("label.quiet", "Day ",
    h("select", { onchange }, days.map((one) => h("option", { "data-key": one, selected: one === day }, one))));
}

function tokenForm() {
  const onsubmit = (event) => {
    event.preventDefault();
    setToken(event.target.elements.token.value.trim().replace(/^.*#token=/, ""));
    navigate();
  };
  return h("form.token", { onsubmit },
    h("h1", "Open this ledger"),
    h("p.quiet", "Follow the link that ", h("code", "earmark serve"), " printed, or paste the owner token. It is in the ",
      h("code", ".daemon"), " file beside the ledger, and stays in this tab only."),
    h("label", "Owner token ", h("input", { name: "token", type: "password", required: true, autocomplete: "off", autofocus: true })),
    h("p.error", { role: "alert" }, state.tokenRefused && "The daemon did not accept that token."),
    h("button.primary", "Open"));
}
