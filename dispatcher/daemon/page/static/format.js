// Amounts, counts and times as people read them. Times are in UTC, like the day cap.

const count = (number) => number.toLocaleString("en-US");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const percent = (share) => `${100 * Math.min(1, Math.max(0, share))}%`;

/** From an exact decimal string, which is never rounded. */
function dollars(amount, places = 2) {
  const [whole, fraction = ""] = amount.replace("-", "").split(".");
  return `${amount.startsWith("-") ? "−" : ""}$${count(Number(whole))}.${fraction.padEnd(places, "0")}`;
}

function nanoDollars(nanos) {
  const digits = String(Math.round(nanos)).padStart(10, "0");
  return dollars(`${digits.slice(0, -9)}.${digits.slice(-9).replace(/0+$/, "")}`);
}

const moment = (time) => new Date(time).toISOString().slice(0, 19).replace("T", " ");
const timeOfDay = (time) => moment(time).slice(11);

function age(time) {
  const minutes = Math.max(0, Math.floor((Date.now() - new Date(time)) / 60_000));
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}
