// Which view is shown, and keeping it current. A cheap pulse says when the ledger has moved.

const PULSE_MILLISECONDS = 1000;
let reading = false, readAgain = false, readAt = null;

function change(choices) {
  Object.assign(state.view, choices);
  render();
}

function render() {
  const { token, pulse, view } = state;
  const problem = pulse?.fault ? `Nothing is being sent: ${pulse.fault}` : view.error;
  patch($("main"), h("main", token
    ? [view.id && h("a.back", { href: "#/" }, "← All experiments"),
      problem && h("p.notice.error", { "data-key": "problem", role: "alert" }, problem),
      view.id ? experiment() : overview()]
    : tokenForm()));
  if (view.data.grid) paintGrids(view.data.grid.letters);
}

async function readChosen({ id, cell: chosen, attempt: number }) {
  const cell = chosen && (await askAbout(id, "/cell", chosen));
  number ??= cell?.attempts.at(-1);
  return { cell, attempt: number ? await askAbout(id, "/attempt", { number }) : null };
}

/** One read at a time, however often it is asked for, so a slow daemon is never sent a backlog. */
async function refresh() {
  readAgain = true;
  if (reading) return;
  reading = true;
  while (readAgain && state.token) {
    readAgain = false;
    const { view } = state;
    const reads = view.id
      ? {
        experiment: () => askAbout(view.id, "", { before: view.before }),
        grid: () => askAbout(view.id, "/grid"),
        chosen: () => readChosen(view),
      }
      : { experiments: () => ask("/api/experiments"), shared: () => ask(`/api/page/shared?day=${view.day ?? ""}`) };
    try {
      for (const [name, read] of Object.entries(reads)) {
        view.data[name] = await read();
        render();
      }
      view.error = null;
    } catch (error) {
      const unreachable = error instanceof TypeError;
      view.error = unreachable ? null : error.message;
      if (unreachable) readAt = null;
    }
    render();
  }
  reading = false;
}

async function poll() {
  if (state.token && !document.hidden) {
    const pulse = await ask("/api/page/pulse").catch(() => null);
    const connection = $("#connection"), text = !state.token ? "" : pulse ? "Live" : "Not connected. Trying again…";
    if (connection.textContent !== text) connection.textContent = text;
    connection.className = pulse ? "live" : "";
    if (pulse && JSON.stringify(pulse) !== readAt) {
      readAt = JSON.stringify((state.pulse = pulse));
      refresh();
    }
    if (!state.token) render();
  }
  setTimeout(poll, PULSE_MILLISECONDS);
}

function navigate() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token !== null) {
    setToken(token);
    history.replaceState(null, "", location.pathname);
  }
  const id = location.hash.match(/^#\/experiments\/([\w.-]+)$/)?.[1] ?? null;
  state.view = newView(id);
  document.title = id ? `${id} · earmark` : "earmark";
  $("dialog").close();
  render();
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
