// The first view: every experiment, and the limits that they share.

const badge = (text, tone) => h("span.badge", { "data-state": text, "data-tone": tone }, text);

function badges(status, situation) {
  return h("span.badges", badge(situation?.label ?? status.state, situation?.tone), status.pilot_of && badge("pilot"), status.simulated && badge("simulated"));
}

const linkTo = (id) => `#/experiments/${encodeURIComponent(id)}`;
const refusedCalls = (status) => sum(Object.values(status.refused));

function overview() {
  const { experiments, shared } = state.view.data;
  return [
    h("div", h("h1", "Experiments"), state.daemon && h("p.quiet", "In the ledger ", h("code", state.daemon.ledger))),
    experiments?.length === 0 && h("p.empty",
      prose("No experiment yet. `earmark init` writes a design to start from, and `earmark run DESIGN` freezes it and starts it.")),
    experiments?.length > 0 && h("ul.experiments", withPilotsUnderStudies(experiments).map(experimentRow)),
    shared && experiments?.length > 0 && section("Shared limits", dayChoice(shared), limitsAndChart(shared.charts)),
  ];
}

/** Newest first. */
function withPilotsUnderStudies(experiments) {
  const studies = Map.groupBy(experiments.toReversed(), (status) => status.pilot_of ?? status.id);
  return [...studies.values()].flatMap((group) => group.toSorted((one, other) => Boolean(one.pilot_of) - Boolean(other.pilot_of)));
}

function experimentRow(status) {
  const { id, title, cells, spend } = status, situation = state.view.data.situations?.[id], refused = refusedCalls(status);
  const [cause] = situation?.causes ?? [];
  const steps = situation?.tone === "good" ? [] : situation?.steps.filter((_, place, all) => !place || place === all.length - 1); // the last one goes on
  return h(status.pilot_of ? "li.pilot" : "li", { "data-key": id },
    h("a", { href: linkTo(id) },
      h("span.name", h("b", id), " ", badges(status, situation), title && h("span.quiet.under", title)),
      h("span",
        cells.total ? [count(cells.valid), h("span.quiet", ` of ${counted(cells.total, "cell")} valid`)] : counted(status.attempts, "call"),
        refused > 0 && h("span.warning", `, ${count(refused)} refused`),
        cells.total > 0 && meter(Object.values(STATES).map((name) => [name, cells[name]]), cells.total)),
      h("span", dollars(spend.committed), h("span.quiet", ` of ${dollars(spend.cap)}`),
        moneyMeter(BASES.map((basis) => Number(spend[basis])), Number(spend.cap), Number(spend.pilots)))),
    cause && h("div.why", { "data-tone": situation.tone },
      h("p.cause", sentence(cause)), steps.map((step, place) => h("p.quiet", !place && "Next: ", sentence(step)))));
}

function dayChoice({ day, days }) {
  const onchange = (event) => {
    choose({ day: event.target.value, chart: "day" }, "shared");
  };
  return days.length > 1 && h("label.quiet", "Day ",
    h("select", { onchange }, days.map((one) => h("option", { "data-key": one, selected: one === day }, one))));
}

function tokenForm() {
  const restarted = state.refusal === "restarted";
  const onsubmit = (event) => {
    event.preventDefault();
    setToken(event.target.elements.token.value.trim().replace(/^.*#token=/, ""));
    navigate();
  };
  return h("form.token", { onsubmit },
    h("h1", restarted ? "The daemon has restarted" : "Open this ledger"),
    restarted && h("p", "It makes a new token each time it starts, so this tab's token no longer works."),
    h("p.quiet", prose("`earmark serve --link` prints the link to follow. Or paste that link here, or the owner token from the `.daemon` file beside the ledger. It stays in this tab only.")),
    h("label", "Owner token ", h("input", { name: "token", type: "password", required: true, autocomplete: "off", autofocus: true })),
    h("p.error", { role: "alert" }, state.refusal === "wrong" && "The daemon did not accept that token."),
    h("button.primary", "Open"));
}
