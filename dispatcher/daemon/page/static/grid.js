// Each seat's cells as squares on a canvas, in dispatch order. Only the squares that changed are painted again.

const STATES = {
  v: "valid", i: "invalid", u: "unread", f: "failed", d: "in_doubt", s: "in_flight", x: "dropped", p: "pending",
};
const stateName = (name) => name.replace("_", " ");
const painted = new WeakMap();

function cellLegend(cells, letters) {
  return h("div.legend", Object.entries(STATES).filter(([, name]) => cells[name]).map(([letter, name]) =>
    h("button.key", {
      "data-key": name, title: `Go to the next ${stateName(name)} cell`, disabled: !letters,
      onclick: () => goToNext(letters, letter),
    }, h(`i.${name}`), `${count(cells[name])} ${stateName(name)}`)),
    cells.superseded > 0 && h("span.quiet.key", { title: "Replaced by an amendment, and not counted" }, `${count(cells.superseded)} superseded`));
}

function goToNext(letters, letter) {
  const seats = Object.keys(letters), from = cursor() ?? { seat: seats[0], place: -1 };
  for (let turn = 0; turn <= seats.length; turn++) {
    const seat = seats[(seats.indexOf(from.seat) + turn) % seats.length];
    const place = letters[seat].indexOf(letter, turn ? 0 : from.place + 1);
    if (place >= 0) return chooseCell({ seat, place }, { scroll: true });
  }
}

/** The chosen cell, if it has a place in a grid. */
const cursor = () => (state.view.cell?.place == null ? null : state.view.cell);

/** By its id, or by its seat and place. */
function chooseCell(cell, { scroll = false } = {}) {
  choose({ cell, attempt: null }, "chosen");
  if (scroll) $(".inspector").scrollIntoView({ block: "nearest" });
}

function cellCanvas(seat, letters) {
  const onclick = (event) => {
    const { pitch, columns } = painted.get(event.currentTarget);
    const column = Math.floor(event.offsetX / pitch), place = Math.floor(event.offsetY / pitch) * columns + column;
    if (column < columns && place < letters.length) chooseCell({ seat, place }, { scroll: true });
  };
  const onkeydown = (event) => {
    const { columns } = painted.get(event.currentTarget), cell = cursor(), far = letters.length;
    const move = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns, Home: -far, End: far, Enter: 0 }[event.key];
    if (move === undefined) return;
    event.preventDefault();
    const from = cell?.seat === seat ? cell.place : event.key === "End" ? 0 : -move;
    chooseCell({ seat, place: Math.min(far - 1, Math.max(0, from + move)) });
  };
  return h("div.cells",
    h("canvas", {
      "data-seat": seat, tabindex: 0, role: "application", onclick, onkeydown,
      "aria-label": `The ${counted(letters.length, "cell")} of seat ${seat}. Arrow keys choose one.`,
    }),
    cursor()?.seat === seat && h("span.cursor"));
}

function paintGrids(lettersBySeat) {
  const total = sum(Object.values(lettersBySeat).map((letters) => letters.length));
  const style = getComputedStyle(document.body);
  const colours = Object.fromEntries(Object.entries(STATES).map(([letter, name]) => [letter, style.getPropertyValue(`--${name}`)]));
  for (const canvas of document.querySelectorAll("canvas")) {
    const width = canvas.parentNode.clientWidth;
    const pitch = Math.min(18, Math.max(2, Math.floor(Math.sqrt((width * 640) / total))));
    const layout = { pitch, columns: Math.floor(width / pitch), width };
    paint(canvas, lettersBySeat[canvas.dataset.seat], layout, colours);
    if (canvas.nextSibling) {
      const { place } = state.view.cell, side = `${pitch - gapAt(pitch)}px`;
      const left = `${(place % layout.columns) * pitch}px`, top = `${Math.floor(place / layout.columns) * pitch}px`;
      Object.assign(canvas.nextSibling.style, { left, top, width: side, height: side });
    }
  }
}

const gapAt = (pitch) => (pitch > 11 ? 2 : pitch > 3 ? 1 : 0);

function paint(canvas, letters, { pitch, columns, width }, colours) {
  const ratio = devicePixelRatio, look = [width, pitch, ratio, letters.length, colours.v].join();
  let before = painted.get(canvas);
  if (before?.look !== look) {
    canvas.width = Math.round(width * ratio);
    canvas.height = Math.round(Math.ceil(letters.length / columns) * pitch * ratio);
    before = { letters: "" };
  }
  painted.set(canvas, { look, letters, pitch, columns });
  if (before.letters === letters) return;
  const context = canvas.getContext("2d"), side = pitch - gapAt(pitch), pixel = (at) => Math.round(at * ratio);
  let ink = null;
  for (let place = 0; place < letters.length; place++) {
    const letter = letters[place];
    if (letter === before.letters[place]) continue;
    if (letter !== ink) context.fillStyle = colours[(ink = letter)];
    const x = (place % columns) * pitch, y = Math.floor(place / columns) * pitch;
    context.fillRect(pixel(x), pixel(y), pixel(x + side) - pixel(x), pixel(y + side) - pixel(y));
  }
}
