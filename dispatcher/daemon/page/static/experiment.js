// One experiment: its money, cells, attempts, amendments and report.

function experiment() {
  const { experiment: view, grid } = state.view.data;
  if (!view) return [h("h1", state.view.id), !state.view.error && h("p.empty", "Reading the log…")];
  const { status } = view, waiting = state.pulse?.waiting[status.id];
  return [
    h("div.heading.top", { "data-key": "top" },
      h("div", h("h1", status.id, " ", badges(status)), status.title && h("p.quiet", status.title)),
      h("div.actions", runButtons(view))),
    typeof waiting === "string" && h("p.notice", { "data-key": "waiting" }, capitalised(waiting)),
    status.copy && h("p.notice", { "data-key": "copy" }, `Nothing is sent: ${status.copy}.`),
    status.open_findings > 0 && h("p.notice", { "data-key": "findings" },
      `Waiting for a disposition of ${counted(status.open_findings, "blocking finding")}: `, h("code", `earmark dispose ${status.id}`)),
    h("div.totals", { "data-key": "totals" },
      total("Committed", dollars(status.spend.committed), `of the ${dollars(status.spend.cap)} cap`),
      total("Remaining", dollars(status.spend.remaining), `peak committed ${dollars(status.spend.peak)}`),
      !view.gateway && total("Valid cells", count(status.cells.valid), `of ${count(status.cells.total)}`),
      total("Attempts", count(status.attempts), `last event ${moment(status.last_at)} UTC`)),
    section("Money", null, limitsAndChart(view.charts)),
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

function runButtons({ status, gateway }) {
  if (["closed", "complete"].includes(status.state)) return null;
  const canStart = !gateway && status.state !== "running" && status.cells.pending > 0;
  if (status.copy) return resumeButton("button.primary", null, false, "Resume", `${capitalised(status.copy)}. `);
  if (status.state === "paused") return resumeButton("button.primary", null, !gateway);
  return [pauseButton("button", null), canStart && resumeButton("button", null, true, status.attempts ? "Resume" : "Run")];
}

function pauseButton(selector, seat) {
  const title = seat ? `Pause seat ${seat}` : `Pause ${state.view.id}`;
  const text = "No further call is sent. Calls in flight finish, and are recorded.";
  return h(selector, { "aria-label": title, onclick: () => decide({ title, text, verb: "Pause", command: "pause", body: { seat } }) }, "Pause");
}

function resumeButton(selector, seat, start, verb = "Resume", warning = "") {
  const title = seat ? `${verb} seat ${seat}` : `${verb} ${state.view.id}`;
  const text = `${warning}Paid calls${seat ? " to this seat" : ""} are ${start ? "sent" : "allowed again"}, within the caps.`;
  return h(selector, { "aria-label": title, onclick: () => decide({ title, text, verb, command: "resume", body: { seat, start, or_seats: false } }) }, verb);
}

function revealButton(selector) {
  const onclick = () => decide({
    title: "Reveal the scores of an unfinished run",
    text: "This is recorded in the log for good and published with it, so readers can tell what was seen before each later decision.",
    verb: "Reveal", command: "reveal", needsReason: true,
  });
  return h(selector, { onclick }, "Reveal scores");
}

function seatBlock({ status, models, gateway }, seat, letters) {
  const { cells, paused, halted } = status.seats[seat], open = !["closed", "complete"].includes(status.state);
  return h("div.seat", { "data-key": seat },
    h("div.heading",
      h("span", h("b", seat), " ", h("span.quiet", models[seat])),
      h("span.actions",
        cells.total > 0 && h("span.quiet", `${count(cells.valid)} of ${count(cells.total)} valid`),
        open && (paused ? resumeButton("button.small", seat, !gateway && status.state !== "paused") : pauseButton("button.small", seat)))),
    paused && h("p.notice", `Paused: ${paused}`),
    halted && h("p.notice", "Halted by a gate."),
    cells.total > 0 && (letters ? cellCanvas(seat, letters) : h("p.quiet", "Reading the replies…")));
}

function attemptsSection({ attempts, status }) {
  if (!attempts.length) return section("Attempts", null, h("p.quiet", "Nothing has been sent."));
  const newest = attempts[0].number, oldest = attempts.at(-1).number;
  const places = Math.max(2, ...attempts.map((row) => row.committed.split(".")[1]?.length ?? 0));
  const turnTo = (before) => () => {
    change({ before: before > status.attempts ? 0 : before });
    refresh();
  };
  const onsubmit = (event) => {
    event.preventDefault();
    chooseAttempt(event.target.elements.number.valueAsNumber, null);
  };
  const tools = h("form.actions", { onsubmit },
    h("input.small", { name: "number", type: "number", min: 1, max: status.attempts, required: true, placeholder: "Go to", "aria-label": "Go to attempt" }),
    h("button.small", { type: "button", disabled: newest >= status.attempts, onclick: turnTo(newest + 11) }, "Newer"),
    h("button.small", { type: "button", disabled: oldest === 1, onclick: turnTo(oldest) }, "Older"));
  return section("Attempts", tools, table(["Attempt", "Seat", "Outcome", ">Committed"], attempts.map((row) => [
    h("button.link", { "aria-label": `Attempt ${row.number}`, onclick: () => chooseAttempt(row.number, null) }, String(row.number)),
    row.seat,
    row.outcome,
    [dollars(row.committed, places), " ", h("span.quiet", row.basis)],
  ])));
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
      : h("p.quiet", "Computed from the log when you ask. ", h("code", `earmark report ${status.id} --out DIR`), " saves it."));
}

async function loadReport({ id, head }) {
  const { view } = state;
  if (view.report?.loading) return;
  change({ report: { loading: true } });
  view.report = await askAbout(id, "/report").then(({ html }) => ({ html, head }), (error) => ({ error: error.message }));
  render();
}
