// The chosen cell, and one attempt's money trail, request and reply.

function chooseAttempt(number, cell) {
  choose({ attempt: number, cell }, "chosen");
  $(".inspector").scrollIntoView({ block: "nearest" });
}

function inspector(view) {
  const { cell, attempt } = state.view.data.chosen ?? {};
  const hint = `Choose ${view.gateway ? "an attempt" : "a cell or an attempt"} to see its request, reply and money trail.`;
  return h("aside.inspector", { "data-key": "inspector", "aria-label": "The chosen attempt", tabindex: 0 },
    !cell && !attempt && h("p.empty", hint),
    cell && cellSummary(cell, attempt),
    attempt && attemptDetail(attempt, view.gateway));
}

function cellSummary(cell, attempt) {
  const tab = (number) => h("button.small", {
    "aria-pressed": String(number === attempt?.row.number), onclick: () => chooseAttempt(number, state.view.cell),
  }, `Attempt ${number}`);
  return h("div.chosen-cell", { "data-key": "cell" },
    h("div", { role: "status" },
      h("code", cell.id),
      h("p", h(`i.${cell.state}`), h("b", capitalised(stateName(cell.state))), cell.why && cell.state !== "superseded" && `: ${cell.why}`)),
    cell.attempts.length > 1 && h("div.legend", cell.attempts.map(tab)));
}

function attemptDetail({ row, trail, hidden, facts, messages, parameters, texts, scores }, gateway) {
  const block = (label, text) => [h("p.label", label), text ? h("pre", { tabindex: 0 }, text) : h("p.quiet", "No text.")];
  const replies = Object.entries(texts);
  return h("div", { "data-key": "attempt" },
    h("div.heading", h("h3", `Attempt ${row.number}`), h("span.key", h(`i.${row.basis}`), `${dollars(row.committed)} ${row.basis}`)),
    definitions([["Seat", row.seat], ["Model", row.model], ["Reserved", `${moment(trail[0].at)} UTC`], ...Object.entries(facts)]),
    h("h4", "Money trail"),
    h("ol.trail", trail.map((step) => h("li",
      h("time.quiet", { title: step.at }, step.at.slice(0, 10) === trail[0].at.slice(0, 10) ? timeOfDay(step.at) : moment(step.at)),
      h("span", step.what, step.change !== null && h("span.quiet.balance", `${dollars(step.committed)} ${step.basis}`)),
      step.change !== null && h("b", Number(step.change) > 0 && "+", dollars(step.change))))),
    h("h4", "Request"),
    messages.map((message) => block(capitalised(message.role), message.content)),
    messages.length ? h("details", h("summary", gateway ? "The request as JSON" : "Frozen parameters"), h("pre", parameters)) : h("pre", { tabindex: 0 }, parameters),
    h("h4", "Reply"),
    replies.map(([label, text]) => block(label, text)),
    scores.length > 0 && [h("p.label", "Read as"), definitions(scores.map(({ measure, value }) => [measure, String(value)]))],
    !replies.length && (hidden && row.outcome === "responded"
      ? h("p.quiet", "Hidden until the run is finished, since it gives the score away. ", revealButton("button.link"))
      : h("p.quiet", `No reply to show: ${row.outcome}.`)));
}
