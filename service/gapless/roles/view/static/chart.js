// Candles and volume. Floats place them; the text of a candle is the server's.

import { byId, decimalsOf, grouped, put, size } from "./text.js";

const POLL_MS = 1000;
const KEPT_BARS = 20_000;
const LEAST_BARS = 30;
const BAR_PX = 8;
const LEAST_TICKS = 10;
const DAY_S = 86_400;
const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const [UP, DOWN, RULE, DIM, PANEL, RAISED] = ["up", "down", "rule", "dim", "panel", "raised"].map(color);
const CLEAR = { line: { width: 0, color: "transparent" }, fillcolor: "transparent" };
const chart = byId("chart");

let source = { key: "" };
let seconds = 5;
let bars = [];
let lot = "1";
let pannedTo = null; // the last moment shown, or null to follow the newest bar
let span = [0, 0];
let isDragged = false;
let pans = 0;

/** Whatever makes the bars so far wrong, such as a bust, belongs in `epoch`. */
export function follow(symbol, venue, tick, epoch) {
  const key = JSON.stringify([symbol, venue, tick, epoch, seconds]);
  if (key === source.key) return;
  source = { key, symbol, venue, tick, epoch };
  bars = [];
  pannedTo = null;
  draw();
  poll();
}

/** Null if it fails, or if the chart has turned to something else meanwhile. */
async function ask(range) {
  const asked = source;
  const query = new URLSearchParams({ venue: asked.venue, seconds, ...range });
  const answer = await fetch(`api/bars/${encodeURIComponent(asked.symbol)}?${query}`)
    .then((response) => (response.ok ? response.json() : null))
    .catch(() => null);
  return asked === source ? answer : null;
}

async function poll() {
  const asked = source;
  if (!asked.symbol || asked.busy || document.hidden) return;
  const since = bars.at(-2)?.[0] ?? 0; // a slower venue may still add to the last bar but one
  asked.busy = true;
  const answer = await ask({ since });
  asked.busy = false;
  if (!answer || (asked.isAnswered && String(answer.bars) === String(bars.slice(-2)))) return;
  asked.isAnswered = true;
  lot = answer.lot;
  const joins = answer.bars[0]?.[0] === since; // or else so many came that some lie between
  bars = [...bars.filter(([start]) => joins && start < since), ...answer.bars].slice(-KEPT_BARS);
  draw();
}

async function panTo(end) {
  const [width, asked, pan] = [span[1] - span[0], source, ++pans];
  while (bars.length && bars.length < KEPT_BARS && bars[0][0] > end - width) {
    const before = bars[0][0];
    const answer = await ask({ before });
    if (!answer?.bars.length) break;
    if (bars[0]?.[0] === before) bars = [...answer.bars, ...bars];
  }
  if (!bars.length || asked !== source || pan !== pans) return;
  // A stretch with no trades is passed over.
  const earlier = bars.findLast(([start]) => start <= end) ?? bars[0];
  const next = end > span[1] ? bars.find(([start]) => start > end) : earlier;
  const shown = earlier[0] > end - width ? Math.max(end, earlier[0]) : (next ?? earlier)[0];
  pannedTo = shown < bars.at(-1)[0] ? shown : null;
  draw();
}

function localTime(unixSeconds) {
  const shiftMs = new Date(unixSeconds * 1000).getTimezoneOffset() * 60_000;
  return new Date(unixSeconds * 1000 - shiftMs).toISOString().slice(0, -1);
}

/** The library would draw one price on an axis of plus and minus 1. */
function priceRange(low, high, tick) {
  const margin = Math.max((high - low) * 0.06, (LEAST_TICKS * tick - (high - low)) / 2);
  return [Math.max(0, low - margin), high + margin];
}

/** A volume from another lot than today's has a fraction, and is then given roughly. */
const volumeText = (lots) => (Number.isInteger(lots) ? size(lots, lot) : `≈${(lots * lot).toPrecision(4)}`);

function draw() {
  byId("no-bars").hidden = bars.length > 0;
  put(byId("no-bars"), source.isAnswered ? "No trades yet" : source.symbol ? "Loading" : "");
  chart.hidden = !bars.length;
  byId("earlier").disabled = !bars.length;
  byId("later").disabled = byId("now").disabled = pannedTo === null;
  if (!window.Plotly || !bars.length || isDragged || !chart.clientWidth) return;
  const [newest, lastOpen, , , last] = bars.at(-1);
  const end = pannedTo ?? newest;
  const count = Math.min(Math.max((newest - bars[0][0]) / seconds + 1, LEAST_BARS), chart.clientWidth / BAR_PX);
  span = [end - count * seconds, end];
  const shown = bars.filter(([at]) => at > span[0] && at <= end);
  if (!shown.length) return void panTo(end);
  const column = (index) => shown.map((bar) => Number(bar[index]));
  const decimals = Math.max(decimalsOf(source.tick), ...shown.map((bar) => decimalsOf(bar[4])));
  const price = (text) => grouped(text, decimals);
  const x = shown.map(([at]) => localTime(at));
  const body = (tint) => ({ line: { color: tint, width: 1.5 }, fillcolor: tint });
  const volumes = column(5).map((lots) => lots * lot);
  const tallest = Math.max(...volumes);
  const lastTint = Number(last) < Number(lastOpen) ? DOWN : UP;
  const range = priceRange(Math.min(...column(3)), Math.max(...column(2)), Number(source.tick ?? 10 ** -decimals));
  const axis = { gridcolor: RAISED, zeroline: false, fixedrange: true, automargin: true };
  const level = [last, last].map(Number);
  const isFirst = !chart.on;
  Plotly.react(chart, [
    {
      type: "candlestick", x, open: column(1), high: column(2), low: column(3), close: column(4),
      increasing: body(UP), decreasing: body(DOWN), hoverinfo: "x+text",
      text: shown.map(([, o, h, l, c, lots]) => `O ${price(o)}  H ${price(h)}  L ${price(l)}  C ${price(c)}  V ${volumeText(lots)}`),
    },
    {
      // The library makes every candle as wide as the closest two allow. These two are not seen.
      type: "candlestick", x: [0, seconds].map((later) => localTime(shown[0][0] + later)),
      open: level, high: level, low: level, close: level, increasing: CLEAR, decreasing: CLEAR, hoverinfo: "skip",
    },
    {
      // A candle of one price is a thin line, and easily missed.
      type: "scatter", mode: "markers", x, y: shown.map(([, , high, low]) => (high === low ? Number(low) : null)),
      marker: { color: UP, size: 5, symbol: "square" }, hoverinfo: "skip",
    },
    {
      type: "bar", x, y: volumes, yaxis: "y2", width: seconds * 700, hoverinfo: "skip",
      marker: { color: shown.map(([, open, , , close]) => (Number(close) < Number(open) ? DOWN : UP)), opacity: 0.4 },
    },
  ], {
    width: chart.clientWidth, height: chart.clientHeight, margin: { l: 8, r: 64, t: 10, b: 36 },
    paper_bgcolor: PANEL, plot_bgcolor: PANEL, showlegend: false, hovermode: "x",
    dragmode: matchMedia("(pointer: fine)").matches && "pan", // a finger scrolls the page
    font: { color: DIM, size: 11, family: getComputedStyle(chart).fontFamily },
    hoverlabel: { bgcolor: RAISED, bordercolor: RULE, font: { color: color("text") } },
    boxgap: 0.2, boxgroupgap: 0.1,
    xaxis: {
      ...axis, fixedrange: false, type: "date", anchor: "y2", range: [localTime(span[0]), localTime(end + seconds)],
      rangeslider: { visible: false }, tickangle: 0, hoverformat: "%e %b %Y %H:%M:%S",
      tickformat: seconds === DAY_S ? "%e %b\n%Y" : seconds < 60 ? "%H:%M:%S\n%e %b" : "%H:%M\n%e %b",
    },
    yaxis: { ...axis, side: "right", range, domain: [0.24, 1], tickformat: `,.${decimals}f` },
    yaxis2: { ...axis, side: "right", domain: [0, 0.19], range: [tallest / 1000, tallest * 1.05], nticks: 3, tickformat: tallest < 10_000 ? ",~r" : "~s" },
    shapes: [{ type: "line", xref: "paper", x0: 0, x1: 1, y0: Number(last), y1: Number(last), line: { color: lastTint, width: 1, dash: "dot" } }],
  }, { displayModeBar: false, doubleClick: false, showAxisDragHandles: false });
  if (isFirst) {
    chart.on("plotly_relayouting", () => (isDragged = true));
    chart.on("plotly_relayout", ({ "xaxis.range[1]": edge }) => {
      isDragged = false;
      if (edge) panTo(new Date(edge.replace(" ", "T").padEnd(16, "T00:00")) / 1000 - seconds);
    });
  }
}

byId("widths").addEventListener("click", ({ target }) => {
  if (!target.dataset.seconds) return;
  seconds = Number(target.dataset.seconds);
  for (const button of byId("widths").children) button.ariaPressed = button === target;
  follow(source.symbol, source.venue, source.tick, source.epoch);
});
byId("earlier").onclick = () => panTo(span[0]);
byId("later").onclick = () => panTo(2 * span[1] - span[0]);
byId("now").onclick = () => panTo(Infinity);
byId("chart-library").addEventListener("load", draw);
new ResizeObserver(draw).observe(byId("plot"));
setInterval(poll, POLL_MS);
