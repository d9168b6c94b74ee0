// Candles and volume. Floats place them; the text of a candle is the server's.

import { byId, decimalsOf, grouped, size } from "./text.js";

const POLL_MS = 1000;
const KEPT_BARS = 240;
const LEAST_BARS = 30;
const BAR_PX = 8;
const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const [UP, DOWN, RULE, DIM, PANEL, RAISED] = ["up", "down", "rule", "dim", "panel", "raised"].map(color);

let source = { key: "" };
let seconds = 5;
let bars = [];
let lot = "1";

/** Whatever makes the bars so far wrong, such as a venue going stale, belongs in `epoch`. */
export function follow(symbol, venue, tick, epoch) {
  const key = JSON.stringify([symbol, venue, tick, epoch, seconds]);
  if (key === source.key) return;
  source = { key, symbol, venue, tick, epoch };
  bars = [];
  draw();
  poll();
}

async function poll() {
  const asked = source;
  if (!asked.symbol || asked.busy || document.hidden) return;
  const since = bars.at(-1)?.[0] ?? 0;
  const query = new URLSearchParams({ venue: asked.venue, seconds, since });
  asked.busy = true;
  const answer = await fetch(`api/bars/${encodeURIComponent(asked.symbol)}?${query}`)
    .then((response) => (response.ok ? response.json() : null))
    .catch(() => null); // the next poll asks again
  asked.busy = false;
  if (asked !== source || !answer || String(answer.bars) === String(bars.slice(-1))) return;
  lot = answer.lot;
  bars = [...bars.filter(([start]) => start < since), ...answer.bars].slice(-KEPT_BARS);
  draw();
}

function localTime(unixSeconds) {
  const shiftMs = new Date(unixSeconds * 1000).getTimezoneOffset() * 60_000;
  return new Date(unixSeconds * 1000 - shiftMs).toISOString().slice(0, -1);
}

function draw() {
  const chart = byId("chart");
  byId("no-bars").hidden = bars.length > 0;
  chart.hidden = !bars.length;
  if (!window.Plotly || !bars.length) return;
  const [end, lastOpen, , , last] = bars.at(-1);
  const count = Math.min(Math.max((end - bars[0][0]) / seconds + 1, LEAST_BARS), chart.clientWidth / BAR_PX);
  const start = end - count * seconds;
  const shown = bars.filter(([at]) => at > start);
  const column = (index) => shown.map((bar) => Number(bar[index]));
  const decimals = decimalsOf(source.tick) || 2;
  const price = (text) => grouped(text, decimals);
  const x = shown.map(([at]) => localTime(at));
  const body = (tint) => ({ line: { color: tint, width: 1 }, fillcolor: tint });
  const volumes = column(5).map((lots) => lots * lot);
  const tallest = Math.max(...volumes);
  const lastTint = Number(last) < Number(lastOpen) ? DOWN : UP;
  // Left to itself, the library would draw one price on an axis of plus and minus 1.
  const isFlat = Math.max(...column(2)) === Math.min(...column(3));
  const range = isFlat ? [-5, 5].map((ticks) => Number(last) + ticks * Number(source.tick ?? 0.01)) : undefined;
  const axis = { gridcolor: RAISED, zeroline: false, fixedrange: true };
  Plotly.react(chart, [
    {
      type: "candlestick", x, open: column(1), high: column(2), low: column(3), close: column(4),
      increasing: body(UP), decreasing: body(DOWN), hoverinfo: "x+text",
      text: shown.map(([, o, h, l, c, lots]) => `O ${price(o)}  H ${price(h)}  L ${price(l)}  C ${price(c)}  V ${size(lots, lot)}`),
    },
    {
      type: "bar", x, y: volumes, yaxis: "y2", width: seconds * 700, hoverinfo: "skip",
      marker: { color: shown.map(([, open, , , close]) => (Number(close) < Number(open) ? DOWN : UP)), opacity: 0.4 },
    },
  ], {
    width: chart.clientWidth, height: chart.clientHeight, margin: { l: 8, r: 64, t: 10, b: 26 },
    paper_bgcolor: PANEL, plot_bgcolor: PANEL, showlegend: false, dragmode: false, hovermode: "x",
    font: { color: DIM, size: 11, family: getComputedStyle(chart).fontFamily },
    hoverlabel: { bgcolor: RAISED, bordercolor: RULE, font: { color: color("text") } },
    boxgap: 0.2, boxgroupgap: 0.1,
    xaxis: {
      ...axis, type: "date", anchor: "y2", range: [localTime(start), localTime(end + seconds)],
      rangeslider: { visible: false }, tickformat: seconds < 60 ? "%H:%M:%S" : "%H:%M", hoverformat: "%H:%M:%S",
    },
    yaxis: { ...axis, side: "right", automargin: true, range, autorange: !isFlat, domain: [0.24, 1], tickformat: `,.${decimals}f` },
    yaxis2: { ...axis, side: "right", domain: [0, 0.19], range: [tallest / 1000, tallest * 1.05], nticks: 3, tickformat: "~s" },
    shapes: [{ type: "line", xref: "paper", x0: 0, x1: 1, y0: Number(last), y1: Number(last), line: { color: lastTint, width: 1, dash: "dot" } }],
  }, { displayModeBar: false });
}

byId("widths").addEventListener("click", ({ target }) => {
  if (!target.dataset.seconds) return;
  seconds = Number(target.dataset.seconds);
  for (const button of byId("widths").children) button.ariaPressed = button === target;
  follow(source.symbol, source.venue, source.tick, source.epoch);
});
byId("chart-library").addEventListener("load", draw);
new ResizeObserver(draw).observe(byId("plot"));
setInterval(poll, POLL_MS);
