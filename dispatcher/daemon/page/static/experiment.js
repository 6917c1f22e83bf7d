// One experiment: its money, cells, attempts, amendments and report.

function experiment() {
  const { experiment: view, grid, situation } = state.view.data;
  if (!view) {
    const unread = !Object.keys(state.view.errors).length && h("p.empty", "Reading the log…");
    return [h("h1", state.view.id, " ", situation && badge(situation.label, situation.tone)), situation ? situationPanel(state.view, situation) : unread];
  }
  const { status } = view, refused = refusedCalls(status);
  return [
    h("div.heading.top", { "data-key": "top" },
      h("div", h("h1", status.id, " ", badges(status, situation)), status.title && h("p.quiet", status.title)),
      h("div.actions", situation && runButtons(view, situation))),
    situation && situationPanel(status, situation),
    h("div.totals", { "data-key": "totals" },
      total("Committed", dollars(status.spend.committed), `of the ${dollars(status.spend.cap)} cap`),
      total("Remaining", dollars(status.spend.remaining), `peak committed ${dollars(status.spend.peak)}`),
      !view.gateway && total("Valid cells", count(status.cells.valid), `of ${count(status.cells.total)}`),
      total("Attempts", count(status.attempts), `last event ${moment(status.last_at)} UTC`),
      view.gateway && total("Refused", h(refused ? "span.warning" : "span", count(refused)), "calls that were not sent")),
    view.pilot && pilotSection(status, view.pilot),
    status.pilots.length > 0 && section("Pilots", null, table(["Pilot", ">Items", ">Committed"], status.pilots.map(({ id, items, committed }) =>
      [h("a", { href: linkTo(id) }, id), h("span", { title: items.join(", ") }, count(items.length)), dollars(committed)]))),
    status.batches.length > 0 && batchesSection(status.batches),
    section("Money", null, limitsAndChart(view.charts), grid && spendByModel(grid.by_model)),
    h("div.split", { "data-key": "calls" },
      section(view.gateway ? "Seats" : "Cells", cellLegend(status.cells, grid?.letters),
        Object.keys(status.seats).map((seat) => seatBlock(view, seat, grid?.letters[seat]))),
      inspector(view),
      attemptsSection(view)),
    h("div.split.even", { "data-key": "record" },
      section("Amendments", null, view.amendments.length ? view.amendments.map(amendment) : h("p.quiet", "None. The design is as it was frozen.")),
      section("History", null, h("ol.history", { tabindex: 0 }, view.notes.map((note) =>
        h("li", h("time.quiet", moment(note.at)), h("span", note.text, note.reason && h("span.quiet.under", note.reason))))))),
    !view.gateway && grid && reportSection(status, grid.hidden),
  ];
}

const total = (label, figure, under) => h("div", h("span.label", label), h("b", figure), h("span.quiet", under));

function spendByModel(rows) {
  return h("div.by-model", table(["Seat", "Model", ">Committed"], rows.map(({ seat, model, committed, current }) =>
    [seat, [model, !current && [" ", badge("replaced")]], dollars(committed)])));
}

function pilotSection({ pilot_of: study }, { lines, replies, answered }) {
  return section("Pilot", null,
    h("p", `A trial of the design ${study} before it is frozen. Its replies are there to be read, and count for no result.`),
    lines.map((line) => h("p.quiet", line)),
    replies.length > 0 && h("div.replies", table(["Item", "Seat", "Reply", "Read as"], replies.map(({ item, seat, reply, reading, valid }) =>
      [item, seat, h("pre", reply), h(valid ? "span" : "span.warning", reading)]))),
    answered > replies.length && h("p.quiet", `Those are ${count(replies.length)} of ${count(answered)} replies.`));
}

function batchesSection(batches) {
  return section("Batches", null,
    h("p.quiet", `Their worst case is held for the ${counted(sum(batches.map((batch) => batch.waiting)), "line")} still waiting, until the provider gives the results.`),
    table(["Batch", "Seat", "State", ">Waiting", "Age", "At the provider"], batches.map((batch) =>
      [String(batch.number), batch.seat, batch.state, `${count(batch.waiting)} of ${count(batch.lines)}`, age(batch.opened_at), batch.provider_id ?? ""])));
}

function seatBlock({ status, models }, seat, letters) {
  const { cells, paused, halted } = status.seats[seat], open = !["closed", "complete"].includes(status.state);
  const sends = status.state === "running" || (status.state !== "paused" && state.view.data.situation?.seats_that_would_send.includes(seat));
  return h("div.seat", { "data-key": seat },
    h("div.heading",
      h("span", h("b", seat), " ", h("span.quiet", models[seat]), " ", paused && badge("paused", "warning"), halted && badge("halted", "warning")),
      h("span.actions",
        cells.total > 0 && h("span.quiet", `${count(cells.valid)} of ${count(cells.total)} valid`),
        open && (paused ? resumeButton("button.small", seat, Boolean(sends)) : pauseButton("button.small", seat)))),
    cells.total > 0 && (letters ? cellCanvas(seat, letters) : h("p.quiet", "Reading the replies…")));
}

function amendment(one, place) {
  const effects = [
    `Seen by then: ${one.seen}.`,
    one.judge_visible && "Judges see the change.",
    one.new_cells > 0 && `${counted(one.new_cells, "new cell")}.`,
    one.superseded_cells > 0 && `${counted(one.superseded_cells, "cell")} superseded.`,
  ];
  return h("article.amendment",
    h("div.heading", h("h3", `${place + 1}. ${one.reason}`), h("time.quiet", moment(one.at))),
    h("p.quiet", effects.filter(Boolean).join(" ")),
    h("ul", one.changes.map(({ place, kind, before, after }) => h("li", badge(kind), " ", h("code", place),
      (before ?? after) != null && [" ", h("del", before ?? "unset"), " → ", h("ins", after ?? "unset")]))));
}

function reportSection(status, hidden) {
  if (hidden) {
    return section("Report", revealButton("button"),
      h("p.quiet", "Scores, replies and the report stay hidden until the run is finished, so that they cannot steer it."));
  }
  const { report } = state.view;
  const label = report?.loading ? "Working…" : report?.html ? "Bring up to date" : "Show the report";
  const current = report?.html && report.head === status.head;
  const onload = (event) => event.target.contentWindow.postMessage(report.html, "*"); // the frame has no origin to name
  return section("Report", h("button", { hidden: Boolean(current), onclick: () => loadReport(status) }, label),
    report?.error && h("p.error", { role: "alert" }, report.error),
    report?.html
      ? h("iframe", { "data-key": report.head, title: "Report", sandbox: "allow-scripts allow-forms", src: "/report-frame", onload })
      : h("p.quiet", "Computed from the log when you ask. ", code(`earmark report ${status.id} --out DIR`), " saves it."));
}

async function loadReport({ id, head }) {
  const { view } = state;
  if (view.report?.loading) return;
  change({ report: { loading: true } });
  view.report = await askAbout(id, "/report").then(({ html }) => ({ html, head }), (error) => ({ error: error.message }));
  render();
}
