// Why an experiment stands where it does, what to do next, and the buttons that do it.

/** Words from the daemon. What stands in backticks is code, and a command is given the ledger's path. */
function prose(text) {
  return capitalised(text).split("`").map((part, place) => (place % 2 ? code(part) : part));
}

function code(text) {
  const option = /^earmark (?!init\b)/.test(text) && state.daemon?.ledger_option;
  return h("code", text, option && h("span.quiet", option));
}

const sentence = (text) => prose(/[.?!]$/.test(text) ? text : `${text}.`);

function situationPanel(status, situation) {
  const { tone, causes, steps, held, missing, refused, findings, evidence } = situation, { said } = state.view;
  if (!causes.length && !steps.length && !held && !evidence.length && !said) return null;
  return h("section.situation", { "data-key": "situation", "data-tone": tone, "aria-label": "Where it stands" },
    said && h("p.said", { role: "status", "data-key": "said" }, sentence(said)),
    causes.map((cause) => h("p.cause", sentence(cause))),
    held && h("p", held, " ", h("button.link", { onclick: () => searchFor({ show: "held" }, true) }, "Show them")),
    evidence.map(evidenceMeter),
    findings.map((finding) => findingBlock(status, finding)),
    missing.length > 0 && status.attempts > 0 && table(["Seat", ">Cells", "State", "Why"], missing.slice(0, MOST_GROUPS).map((group) =>
      [group.seat, count(group.count), h("span.key", h(`i.${group.state}`), stateName(group.state)), group.reason])),
    missing.length > MOST_GROUPS && h("p.quiet", prose(`${count(missing.length - MOST_GROUPS)} more reasons: \`earmark status ${status.id} --missing\``)),
    refused.length > 0 && table([">Refused", "Code", "Why"], refused.map((one) => [count(one.count), h("code", one.code), one.meaning])),
    steps.length > 0 && [h("h2", "Next"), h("ul.steps", steps.map((step) => h("li", sentence(step))))]);
}

const MOST_GROUPS = 12;

function evidenceMeter({ stage, counted: done, items, fifths }) {
  return h("div.evidence",
    h("p", `Stage ${stage} stops early once its predictions are settled. After ${count(done)} of ${counted(items, "item")} it has `,
      h("b", fifths ? `at least ${fifths} of 5 parts` : "less than a fifth"), " of the evidence needed. This can fall, and does not say which way."),
    meter([["valid", fifths]], 5));
}

function findingBlock({ id }, finding) {
  const button = (verb) => commandButton("button.small", `${verb} ${finding.id}`, {
    text: finding.text, verb, command: "dispose", body: { finding: finding.id, decision: verb.toLowerCase() }, reason: "needed",
  });
  return h("div.finding", { "data-key": finding.id },
    h("div.heading", h("h3", `The critic's finding ${finding.id}`), h("span.actions", button("Accept"), button("Reject"))),
    h("pre", finding.text),
    h("p.quiet", "In a terminal: ", code(`earmark dispose ${id} ${finding.id} accept --reason TEXT`), ", or the same with ", h("code", "reject"), "."));
}

function commandButton(selector, title, decision, label = title) {
  return h(selector, { "aria-label": title, disabled: state.down, onclick: () => decide({ title, verb: label, ...decision }) }, label);
}

function runButtons({ status, gateway }, { offers }) {
  const offered = (name) => offers.includes(name), open = !["closed", "complete"].includes(status.state);
  const paused = status.state === "paused", active = gateway || ["running", "waiting"].includes(status.state);
  const retry = (title, inDoubt, text) => commandButton("button", title, {
    text: `${text} The run then goes on with any unsent cells.`, verb: "Retry", command: "retry", body: { in_doubt: inDoubt },
  });
  return [
    offered("reconcile") && commandButton("button", "Reconcile", {
      text: "Asks the provider what each unbilled call cost, and releases what was held above that. It buys nothing.",
      command: "reconcile", body: { only_unbilled: true }, reason: "none", describe: reconciled,
    }),
    offered("retry_failed") && retry("Retry failed cells", false, "Each is sent again as a new paid call, even if the first was billed."),
    offered("retry_in_doubt") && retry("Retry cells in doubt", true, "Cells in doubt, and failed ones, are sent again. The first calls may have been billed too."),
    offered("to_end") && commandButton("button", "Buy the rest", {
      text: "Gives up the early stop. Paid calls are sent for every unsent cell, within the caps.", command: "start", body: { to_end: true },
    }),
    open && status.batches.length > 0 && !status.copy && commandButton("button", "Cancel the batches", {
      text: "Lines that the provider has already run are billed and recorded. The others end as failed.", command: "collect", body: { cancel: true },
    }),
    open && active && !paused && pauseButton("button", null),
    status.copy
      ? resumeButton("button.primary", null, false, "Resume", `${capitalised(status.copy)}. `)
      : open && (paused || offered("run")) && resumeButton("button.primary", null, offered("run"), status.attempts || paused ? "Resume" : "Run"),
  ];
}

function reconciled({ recorded, unknown, committed, committed_before: before }) {
  const left = unknown.length ? ` ${counted(unknown.length, "call")} still unknown: ${unknown[0].reason}. Bills can lag.` : "";
  return `${counted(recorded, "call")} newly matched to the bill. Committed: ${dollars(committed)} (it was ${dollars(before)}).${left}`;
}

function pauseButton(selector, seat) {
  const text = "No further call is sent. Calls in flight finish, and are recorded.";
  return commandButton(selector, seat ? `Pause seat ${seat}` : `Pause ${state.view.id}`, { text, command: "pause", body: { seat } }, "Pause");
}

function resumeButton(selector, seat, start, verb = "Resume", warning = "") {
  const effect = start ? `Paid calls${seat ? " to this seat" : ""} are sent, within the caps.` : "This lifts the pause, and starts no run.";
  const decision = { text: warning + effect, command: "resume", body: { seat, start, or_seats: false } };
  return commandButton(selector, seat ? `${verb} seat ${seat}` : `${verb} ${state.view.id}`, decision, verb);
}

function revealButton(selector) {
  return commandButton(selector, "Reveal scores", {
    text: "This run is unfinished. The look is recorded in the log for good and published with it, so readers can tell what was seen before each later decision.",
    verb: "Reveal", command: "reveal", reason: "needed",
  });
}
