// Which view is shown, and keeping it current. A cheap pulse says when the ledger has moved.

const PULSE_MILLISECONDS = 1000, PATIENCE_MILLISECONDS = 10_000;
const due = new Set();
let reading = false, readAt = null;

function change(choices) {
  Object.assign(state.view, choices);
  render();
}

/** A choice that the address keeps. `part` is what must be read again for it. */
function choose(choices, part) {
  change(choices);
  writeAddress();
  if (part) refresh(part);
}

function writeAddress() {
  const { id, q, seat, show, page, cell, attempt, chart, day } = state.view;
  const kept = Object.entries({ q, seat, show, page: page > 1 && page, cell: cell?.id, attempt, chart, day }).filter(([, value]) => value);
  history.replaceState(null, "", `#/${id ? `experiments/${id}` : ""}${kept.length ? `?${new URLSearchParams(kept)}` : ""}`);
}

function daemonNotice() {
  if (state.down) {
    const seen = state.heardAt ? `What you see is from ${timeOfDay(state.heardAt)} UTC. ` : "";
    return `The daemon is not answering. ${seen}While it is stopped, it sends no calls. Start it with \`earmark serve\`, and follow the link that it prints: it carries its runs on.`;
  }
  if (state.pulse?.draining) return "The daemon is stopping, and waits for the calls in flight. `earmark serve` starts it again, and carries its runs on.";
  return state.pulse?.fault && `Nothing is being sent: ${state.pulse.fault}`;
}

function render() {
  const { token, view } = state;
  const problems = new Set([daemonNotice(), ...Object.values(view.errors)].filter(Boolean));
  patch($("main"), h("main", token
    ? [view.id && h("a.back", { href: "#/" }, "← All experiments"),
      [...problems].map((problem) => h("p.notice.error", { "data-key": "problem", role: "alert" }, prose(problem))),
      view.id ? experiment() : overview()]
    : tokenForm()));
  if (view.data.grid) paintGrids(view.data.grid.letters);
}

async function readChosen(view) {
  const { id, cell: chosen } = view;
  const cell = chosen && (await askAbout(id, "/cell", chosen.id ? { id: chosen.id } : chosen));
  if (cell && view.cell === chosen && view === state.view) choose({ cell: { id: cell.id, seat: cell.seat, place: cell.place } });
  const number = view.attempt ?? cell?.attempts.at(-1);
  return { cell, attempt: number ? await askAbout(id, "/attempt", { number }) : null };
}

/** The quickest first. */
function partsOf(view) {
  const { id, q, seat, show, page, day } = view;
  return id
    ? {
      experiment: () => askAbout(id, ""),
      found: () => askAbout(id, "/find", { q, seat, show, page }),
      chosen: () => readChosen(view),
      situation: async () => (await askAbout(id, "/situation"))[id],
      grid: () => askAbout(id, "/grid"),
    }
    : {
      experiments: () => ask("/api/experiments"),
      situations: () => ask("/api/page/situations"),
      shared: () => ask(`/api/page/shared?${new URLSearchParams({ day: day ?? "" })}`),
    };
}

/** One read at a time, however often it is asked for, so a slow daemon is never sent a backlog. */
async function refresh(part) {
  for (const name of part ? [part] : Object.keys(partsOf(state.view))) due.add(name);
  if (reading) return;
  reading = true;
  for (const name of due) { // which also comes to those that are added meanwhile
    due.delete(name);
    const { view } = state, read = state.token && partsOf(view)[name];
    if (!read) continue;
    try {
      view.data[name] = await read();
      delete view.errors[name];
    } catch (error) {
      if (error instanceof TypeError) readAt = null; // the pulse will say that it is unreachable
      else if (state.token) view.errors[name] = error.message;
    }
    render();
  }
  reading = false;
}

async function poll() {
  if (state.token && !document.hidden) {
    const pulse = await ask("/api/page/pulse", null, { signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) }).catch(() => null);
    const connection = $("#connection"), text = !state.token ? "" : pulse ? "Live" : "Not connected. Trying again…";
    const changed = connection.textContent !== text;
    if (changed) connection.textContent = text;
    connection.className = pulse ? "live" : "";
    state.down = !pulse && Boolean(state.token);
    if (pulse) heard(pulse);
    if (changed || state.view.data.experiment?.status.batches.length) render(); // a batch shows its age
  }
  setTimeout(poll, PULSE_MILLISECONDS);
}

function heard(pulse) {
  state.heardAt = Date.now();
  if (JSON.stringify(pulse) === readAt) return;
  readAt = JSON.stringify((state.pulse = pulse));
  state.daemon = { ledger: pulse.ledger, ledger_option: pulse.ledger_option, token: state.token };
  sessionStorage.setItem("earmark-daemon", JSON.stringify(state.daemon));
  refresh();
}

function navigate() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token !== null) {
    setToken(token);
    history.replaceState(null, "", location.pathname);
  }
  const [, id = null, query = ""] = location.hash.match(/^#\/(?:experiments\/([\w.-]+))?(?:\?(.*))?$/) ?? [];
  state.view = newView(id, new URLSearchParams(query));
  document.title = id ? `${id} · earmark` : "earmark";
  $("dialog").close();
  render();
  due.clear();
  refresh();
}

addEventListener("hashchange", () => {
  navigate();
  $("main").focus({ preventScroll: true });
  scrollTo(0, 0);
});
navigate();
poll();
new ResizeObserver(() => requestAnimationFrame(render)).observe($("header"));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", render);
