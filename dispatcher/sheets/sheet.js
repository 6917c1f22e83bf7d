"use strict";
const byId = (id) => document.getElementById(id);
const rows = JSON.parse(byId("rows").textContent);
const PREFIX = "earmark-sheet-";
const KEYS = "1234567890abcdefghijklmnopqrstuvwxyz";
const UNKEPT = "This browser does not keep your progress. Save the CSV before you close the page.";
const scores = new Map();
let keeps = true;

// A row's code is the same on every sheet that shows it, so progress outlives a longer sheet.
function stored(action) {
  try { action(localStorage); } catch { keeps = false; }
}

function load() {
  stored((store) => rows.forEach(({ row }) => {
    const score = store.getItem(PREFIX + row);
    if (score === null) scores.delete(row); else scores.set(row, score);
  }));
}

function record(row, score) {
  if (score === null) scores.delete(row); else scores.set(row, score);
  stored((store) => (score === null ? store.removeItem(PREFIX + row) : store.setItem(PREFIX + row, score)));
}

// Answers of one character are their own keys. Numbers are never given other numbers as keys, and are typed.
function keysOf({ answers }) {
  const own = answers.map((answer) => answer.toLowerCase());
  if (own.every((answer) => answer.length === 1) && new Set(own).size === own.length) return own;
  const initials = own.map((answer) => answer[0]);
  if (initials.every((one) => /[a-z]/.test(one)) && new Set(initials).size === own.length) return initials;
  return own.length > KEYS.length || own.some((answer) => !isNaN(answer)) ? [] : [...KEYS.slice(0, own.length)];
}

function unrated(from) {
  const later = rows.findIndex(({ row }, at) => at >= from && !scores.has(row));
  return later < 0 ? rows.findIndex(({ row }) => !scores.has(row)) : later;
}

function show(at, message = "") {
  place = Math.max(0, Math.min(rows.length - 1, at));
  const row = rows[place], keys = keysOf(row), score = scores.get(row.row);
  const done = scores.size === rows.length ? "Every row is rated. Save the CSV and send it back." : "";
  byId("place").textContent = `Row ${place + 1} of ${rows.length}`;
  byId("count").textContent = `${scores.size} rated`;
  byId("progress").value = scores.size / rows.length;
  byId("message").textContent = message || done || (keeps ? "" : UNKEPT);
  byId("prompt").textContent = row.prompt;
  byId("prompt").scrollTop = 0;
  byId("answers").replaceChildren(...row.answers.slice(0, KEYS.length).map((answer, index) => {
    const button = document.createElement("button");
    if (keys.length && keys[index] !== answer.toLowerCase()) {
      button.append(Object.assign(document.createElement("kbd"), { textContent: keys[index] }));
    }
    button.append(answer);
    button.setAttribute("aria-pressed", answer === score);
    button.onclick = () => rate(answer);
    return button;
  }));
  byId("known").replaceChildren(...(row.answers.length > KEYS.length ? row.answers : []).map((one) => new Option(one)));
  byId("form").hidden = keys.length > 0;
  byId("wanted").textContent = row.answers.length ? "Type your answer" : `Type ${row.wanted}`;
  byId("typed").value = score ?? "";
  byId(keys.length ? "prompt" : "typed").focus();
  if (!keys.length) byId("typed").select();
}

function rate(score) {
  record(rows[place].row, score);
  const next = unrated(place + 1);
  show(next < 0 ? place : next);
}

function typedScore({ answers, low, high, step }, text) {
  if (answers.length) {
    return answers.find((one) => one === text) ?? answers.find((one) => one.toLowerCase() === text.toLowerCase());
  }
  if (!/^-?\d*[.,]?\d+$/.test(text) || /[1-9]\d*,\d{3}$/.test(text)) return undefined; // 1,000 could be either
  const number = Number(text.replace(",", ".")), steps = step ? (number - low) / step : 0;
  return number >= low && number <= high && Math.abs(steps - Math.round(steps)) < 1e-6 ? String(number) : undefined;
}

function csvCell(text) {
  const formula = /^([\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])/.test(text) && !/^-\d+(\.\d+)?$/.test(text);
  return `"${formula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function save() {
  const lines = rows.map(({ row, prompt }) => [row, prompt, scores.get(row) ?? ""].map(csvCell).join(","));
  const text = ["row,prompt,score", ...lines, ""].join("\r\n");
  const file = new Blob([/[^\0-\x7f]/.test(text) ? "\ufeff" : "", text], { type: "text/csv" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: "ratings.csv" }).click();
  show(place, `Saved ratings.csv, with ${scores.size} of ${rows.length} rows rated.`);
}

function clear() {
  record(rows[place].row, null);
  show(place);
}

byId("form").onsubmit = (event) => {
  event.preventDefault();
  const score = typedScore(rows[place], byId("typed").value.trim());
  if (score === undefined) byId("message").textContent = `The score must be ${rows[place].wanted}.`;
  else rate(score);
};
byId("save").onclick = save;
byId("clear").onclick = clear;
byId("back").onclick = () => show(place - 1);
byId("next").onclick = () => show(place + 1);
byId("reset").onclick = () => {
  if (!confirm(`Remove all ${scores.size} ratings from this browser?`)) return;
  rows.forEach(({ row }) => record(row, null));
  show(0);
};

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase(), row = rows[place], typed = byId("typed");
  const editing = event.target === typed && typed.value !== (scores.get(row.row) ?? "");
  const chosen = row.answers[keysOf(row).indexOf(key)];
  if ((event.ctrlKey || event.metaKey) && key === "s") save();
  else if (event.ctrlKey || event.metaKey || event.altKey || editing) return;
  else if (key === "arrowleft") show(place - 1);
  else if (key === "arrowright") show(place + 1);
  else if (key === "arrowup" || key === "arrowdown") byId("prompt").scrollBy(0, key === "arrowup" ? -80 : 80);
  else if (key === "delete" || (key === "backspace" && event.target !== typed)) clear();
  else if (chosen === undefined) return;
  else if (!event.repeat) rate(chosen); // a held key must not rate rows unseen
  event.preventDefault();
});
addEventListener("beforeunload", (event) => { if (!keeps && scores.size) event.preventDefault(); });

let place = 0;
// Chromium can give a local file an empty store if it reads it, or listens to it, while it is still opening.
requestAnimationFrame(() => setTimeout(() => {
  addEventListener("storage", () => { load(); show(place); });
  load();
  show(Math.max(0, unrated(0)));
}, 100));
