// The token, requests to the daemon, and the state that the page is drawn from.

const state = {
  token: sessionStorage.getItem("earmark-token"), refusal: null, pulse: null, down: false, heardAt: null, view: null,
  daemon: JSON.parse(sessionStorage.getItem("earmark-daemon")), // the last one that answered
};

/** `data` holds the latest answer to each of the view's requests; the rest is what the user chose. */
function newView(id, address) {
  const text = (name) => address.get(name) ?? "", number = (name) => (/^[1-9]\d{0,11}$/.test(text(name)) ? Number(text(name)) : null);
  return {
    id, data: {}, errors: {}, said: null, probe: null, report: null, chart: address.get("chart"), day: address.get("day"),
    q: text("q"), seat: text("seat"), show: text("show"), page: number("page") ?? 1,
    cell: text("cell") ? { id: text("cell") } : null, attempt: number("attempt"),
  };
}

function setToken(token) {
  state.token = token;
  if (token) sessionStorage.setItem("earmark-token", token);
  else sessionStorage.removeItem("earmark-token");
}

/** A body makes it a POST. */
async function ask(path, body, { signal, key } = {}) {
  const token = state.token;
  // A header cannot carry every character, and a token that has one of those is simply wrong.
  const headers = { Authorization: `Bearer ${token.replace(/[^!-~]/g, "?")}` };
  if (body) headers["Content-Type"] = "application/json";
  if (key) headers["Idempotency-Key"] = key;
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body), signal });
  if (response.status === 401 && token === state.token) {
    setToken(null);
    state.refusal = token === state.daemon?.token ? "restarted" : "wrong";
  }
  if (response.ok) return response.json();
  const isJson = response.headers.get("content-type")?.includes("json");
  throw new Error(isJson ? (await response.json()).error : `The daemon answered HTTP ${response.status}.`);
}

function askAbout(id, path, query = {}) {
  return ask(`/api/page/experiments/${encodeURIComponent(id)}${path}?${new URLSearchParams(query)}`);
}

/** Asks, then sends one of the experiment's commands. A `reason` is "optional", "needed" or "none". */
function decide({ title, text, verb, command, body = {}, reason: wanted = "optional", describe }) {
  const dialog = $("dialog"), form = $("dialog form"), { view } = state;
  const { reason, confirm, cancel } = form.elements;
  const key = command === "retry" && crypto.randomUUID(); // without one, a later retry would count as a repeat
  form.reset();
  $("#decision-title").textContent = title;
  $("#decision-text").textContent = text;
  $("#decision-error").textContent = "";
  confirm.textContent = verb;
  reason.required = wanted === "needed";
  reason.closest("label").hidden = wanted === "none";
  cancel.onclick = () => dialog.close();
  form.onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      const sent = wanted === "none" ? body : { ...body, reason: reason.value };
      const answer = await ask(`/api/experiments/${encodeURIComponent(view.id)}/${command}`, sent, { key });
      view.said = describe?.(answer);
      dialog.close();
      refresh();
    } catch (error) {
      $("#decision-error").textContent = error instanceof TypeError ? "The daemon is not answering. Check the history before you try again." : capitalised(error.message);
    }
    confirm.disabled = false;
  };
  dialog.showModal();
}
