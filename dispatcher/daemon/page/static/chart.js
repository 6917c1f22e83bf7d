// Billed, estimated and held money against a limit: now as a meter, and over time as stacked steps.

const BASES = ["billed", "estimated", "held"];
const PLOT = 1000;
const sum = (amounts) => amounts.reduce((total, amount) => total + amount, 0);
const amountsNow = (chart) => chart.points.at(-1)?.slice(1) ?? [0, 0, 0];
const capNow = (chart) => chart.caps.at(-1)?.[1] ?? null;

function meter(parts, whole) {
  const scale = Math.max(whole ?? 0, sum(parts.map(([, amount]) => amount))) || 1;
  return h("span.meter", { "aria-hidden": "true" },
    parts.filter(([, amount]) => amount).map(([kind, amount]) => h(`span.${kind}`, { style: { width: percent(amount / scale) } })));
}

const moneyMeter = (amounts, cap, pilots) => meter([["pilots", pilots], ...BASES.map((basis, place) => [basis, amounts[place]])], cap);

function limitsAndChart(charts) {
  const chosen = charts.find((chart) => chart.key === state.view.chart) ?? charts[0];
  return h("div.money", h("div.limits", charts.map((chart) => limitButton(chart, chart === chosen))), plot(lessPilots(chosen)));
}

function limitButton(chart, chosen) {
  const amounts = amountsNow(chart), cap = capNow(chart);
  return h("button.limit", { "aria-pressed": String(chosen), onclick: () => choose({ chart: chart.key, probe: null }) },
    h("span.name", chart.title),
    h("span.amount", nanoDollars(sum(amounts)), h("span.quiet", cap === null ? ", no cap" : ` of ${nanoDollars(cap)}`)),
    chart.pilots > 0 && h("span.quiet", `and ${nanoDollars(chart.pilots)} by pilots`),
    cap !== null && moneyMeter(amounts, cap, chart.pilots));
}

/** A round step that cuts `top` into about four. */
function roundStep(top) {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, top / 4)));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => top / step <= 5);
}

/** What pilots have committed lowers the limits, since it is not drawn. */
function lessPilots(chart) {
  const less = (amount) => (amount === null ? null : Math.max(0, amount - chart.pilots));
  return { ...chart, caps: chart.caps.map(([time, amount]) => [time, less(amount)]), stop_at: less(chart.stop_at) };
}

function plot(chart) {
  const { points } = chart, cap = capNow(chart), lowered = chart.pilots ? ", less pilots," : "";
  if (!points.length) return h("p.empty", "Nothing has been reserved here yet.");
  const start = points[0][0], span = Math.max(1000, points.at(-1)[0] - start) * 1.03, end = start + span;
  const peak = Math.max(1, ...points.map((point) => sum(point.slice(1))));
  // Against a far larger cap the spending would be a flat line.
  const capFits = cap !== null && cap <= peak * 8;
  const top = Math.max(peak, capFits ? cap : 0) * 1.12;
  const across = (time) => Math.min(1, Math.max(0, (time - start) / span));
  const y = (amount) => PLOT * (1 - amount / top);

  const area = (layers) =>
    `M0 ${PLOT}${points.map((point) => `H${PLOT * across(point[0])}V${y(sum(point.slice(1, 1 + layers)))}`).join("")}H${PLOT}V${PLOT}Z`;
  const capLine = chart.caps.map(([time, amount], place) => {
    const from = PLOT * across(time), to = PLOT * across(chart.caps[place + 1]?.[0] ?? end);
    const isLast = place === chart.caps.length - 1;
    return amount === null ? "" : `M${isLast ? Math.min(from, PLOT * 0.97) : from} ${y(amount)}H${to}`;
  }).join("");
  const step = roundStep(top), ticks = Array.from({ length: Math.floor(top / step) + 1 }, (_, place) => place * step);
  const label = (kind, amount, text) => h(`span.${kind}`, { style: { bottom: percent(amount / top) } }, text);
  const stopFits = chart.stop_at !== null && chart.stop_at < top;

  const lastBefore = (time) => Math.max(0, points.findLastIndex((point) => point[0] <= time));
  const probing = state.view.probe !== null;
  const place = probing ? lastBefore(state.view.probe) : points.length - 1, point = points[place];
  const onkeydown = (event) => {
    const next = { ArrowLeft: place - 1, ArrowRight: place + 1, Home: 0, End: points.length - 1 }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    change({ probe: (points[next] ?? point)[0] });
  };
  const onpointermove = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    change({ probe: start + (span * (event.clientX - box.left)) / box.width });
  };
  const leave = () => change({ probe: null });
  const sameDay = moment(start).slice(0, 10) === moment(end).slice(0, 10);
  const when = sameDay ? timeOfDay : (time) => moment(time).slice(5, 16);

  return h("figure",
    h("figcaption", BASES.map((basis, at) =>
      h("span.key", h(`i.${basis}`), `${capitalised(basis)} `, h("b", nanoDollars(point[at + 1])))),
      h("span.quiet.when", `${moment(point[0])} UTC`)),
    h("div.plot", {
      tabindex: 0, role: "slider", "aria-label": `${chart.title}: money over time`,
      "aria-valuemin": 0, "aria-valuemax": points.length - 1, "aria-valuenow": place,
      "aria-valuetext": `${nanoDollars(sum(point.slice(1)))} committed at ${moment(point[0])}`,
      onkeydown, onpointermove, onpointerleave: leave, onblur: () => probing && setTimeout(leave),
    },
      h("svg", { viewBox: `0 0 ${PLOT} ${PLOT}`, preserveAspectRatio: "none" },
        h("path.rule", { d: ticks.map((tick) => `M0 ${y(tick)}H${PLOT}`).join("") }),
        [3, 2, 1].map((layers) => h(`path.${BASES[layers - 1]}`, { d: area(layers) })),
        h("path.cap", { d: capLine }),
        stopFits && h("path.stop", { d: `M0 ${y(chart.stop_at)}H${PLOT}` }),
        probing && h("path.probe", { d: `M${PLOT * across(point[0])} 0V${PLOT}` })),
      ticks.map((tick) => label("tick", tick, nanoDollars(tick))),
      stopFits && label("line-name.stop", chart.stop_at, `Stop line${lowered} ${nanoDollars(chart.stop_at)}`),
      cap !== null && (capFits
        ? label("line-name", cap, `Cap${lowered} ${nanoDollars(cap)}`)
        : label("line-name", top * 0.92, `The cap${lowered} of ${nanoDollars(cap)} is far above`))),
    h("div.times", [start, start + span / 2, end].map((time) => h("span", when(time)))));
}
