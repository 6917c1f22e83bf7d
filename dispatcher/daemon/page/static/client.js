// The token, requests to the daemon, and the state that the page is drawn from.

const state = { token: sessionStorage.getItem("earmark-token"), tokenRefused: false, pulse: null, view: null };

function newView(id) {
  // `data` holds the latest answer to each of the view's requests; the rest is what the user chose.
  return { id, data: {}, error: null, chart: null, probe: null, day: null, before: 0, cell: null, attempt: null, report: null };
}

function setToken(token) {
  state.token = token;
  if (token) sessionStorage.setItem("earmark-token", token);
  else sessionStorage.removeItem("earmark-token");
}

/** A body makes it a POST. */
async function ask(path, body) {
  const token = state.token;
  // A header cannot carry every character, and a token that has one of those is simply wrong.
  const headers = { Authorization: `Bearer ${token.replace(/[^!-~]/g, "?")}` };
  if (body) headers["Content-Type"] = "application/json";
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body) });
  if (response.status === 401 && token === state.token) {
    setToken(null);
    state.tokenRefused = true;
  }
  if (response.ok) return response.json();
  const isJson = response.headers.get("content-type")?.includes("json");
  throw new Error(isJson ? (await response.json()).error : `The daemon answered HTTP ${response.status}.`);
}

function askAbout(id, path, query = {}) {
  return ask(`/api/page/experiments/${encodeURIComponent(id)}${path}?${new URLSearchParams(query)}`);
}

/** Asks for a reason, then sends one of the experiment's commands. */
function decide({ title, text, verb, command, body = {}, needsReason = false }) {
  const dialog = $("dialog"), form = $("dialog form"), { id } = state.view;
  const { reason, confirm, cancel } = form.elements;
  form.reset();
  $("#decision-title").textContent = title;
  $("#decision-text").textContent = text;
  $("#decision-error").textContent = "";
  confirm.textContent = verb;
  reason.required = needsReason;
  cancel.onclick = () => dialog.close();
  form.onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await ask(`/api/experiments/${encodeURIComponent(id)}/${command}`, { ...body, reason: reason.value });
      dialog.close();
      refresh();
    } catch (error) {
      $("#decision-error").textContent = error.message;
    }
    confirm.disabled = false;
  };
  dialog.showModal();
}
