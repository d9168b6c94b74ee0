// The connection, the watchlist, and what is chosen.

import { follow } from "./chart.js";
import { KEPT_SALES, addSales, clearSales, showLadders, showQuote } from "./panels.js";
import { VENUES, byId, element, grouped, put, signed } from "./text.js";
import { markOwnOrders, offerTrading, takeLinkedKey, tradeIn } from "./trade.js";

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 3000;
const SILENCE_MS = 8000;
const SYMBOL = /^[ -~]{1,20}$/;
const MARKS = { halted: "HALT", closed: "CLSD", opening: "AUCT", closing: "AUCT", reopening: "AUCT" };

const state = { symbol: "", tab: "", venues: {}, slots: {}, sales: [], epoch: 0 };
const lines = new Map(); // the watchlist's, by symbol
const inSight = new Set();
let link = null;
let retryMs = FIRST_RETRY_MS;
let watchdog = 0;
let steppedTo = ""; // the symbol that an arrow key chose last

const quoted = () => (SYMBOL.test(state.symbol) ? [state.symbol] : []);

function send(request) {
  if (link?.readyState === WebSocket.OPEN) link.send(JSON.stringify(request));
}

function connect() {
  link = new WebSocket(new URL("api/stream", location.href).href.replace(/^http/, "ws"));
  link.onopen = () => {
    retryMs = FIRST_RETRY_MS;
    forgetSales();
    showLink(true);
    offerTrading();
    send({ rows: [...inSight], quotes: quoted(), frames: 1 });
  };
  link.onmessage = ({ data }) => {
    expectNews();
    take(JSON.parse(data));
    // The next frame is asked for once this one is drawn, so a slow or hidden page gathers no backlog.
    requestAnimationFrame(() => send({ frames: 1 }));
  };
  link.onclose = reconnect;
  expectNews();
}

/** A link can die without closing. The server says something every few seconds. */
function expectNews() {
  clearTimeout(watchdog);
  watchdog = setTimeout(() => (document.hidden ? expectNews() : reconnect()), SILENCE_MS);
}

function reconnect() {
  clearTimeout(watchdog);
  link.onclose = link.onmessage = link.onopen = null;
  link.close();
  showLink(false);
  setTimeout(connect, retryMs);
  retryMs = Math.min(2 * retryMs, LONGEST_RETRY_MS);
}

function showLink(isUp) {
  put(byId("link"), isUp ? "Connected" : "Reconnecting");
  byId("link").classList.toggle("on", isUp);
  byId("venues").hidden = !isUp;
  document.body.classList.toggle("offline", !isUp);
}

function take(frame) {
  if (frame.venues) showVenues(frame.venues);
  if (frame.symbols) listSymbols(frame.symbols);
  frame.rows?.forEach(showRow);
  const slots = frame.quotes?.[state.symbol];
  if (slots) state.slots = slots;
  if (slots || frame.venues || frame.symbols) showSymbol();
  const trades = frame.trades?.[state.symbol];
  if (trades) {
    if (trades.restated) {
      forgetSales();
      showSymbol();
    }
    const known = new Set(state.sales.map((sale) => sale.stamp));
    const sales = trades.list.filter((sale) => !known.has(sale.stamp)).slice(-KEPT_SALES);
    if (sales.length) sales[0].afterGap = trades.skipped;
    state.sales = [...state.sales, ...sales].slice(-KEPT_SALES);
    showSales(sales);
  }
}

function showVenues(venues) {
  if (JSON.stringify(venues) !== JSON.stringify(state.venues)) state.epoch++;
  state.venues = venues;
  byId("venues").replaceChildren(...Object.entries(venues).map(([venue, { stale }]) => (
    element("span", VENUES[venue] + (stale ? " stale" : ""), stale ? "light" : "light on")
  )));
}

function tabs() {
  const isAlone = Object.keys(state.venues).length < 2;
  return isAlone ? ["primary"] : [...Object.keys(VENUES).filter((venue) => venue !== "ats" || state.venues.ats), "all"];
}

function currentTab() {
  const usual = innerWidth > 680 ? "all" : "consolidated";
  return [state.tab, usual, "primary"].find((tab) => tabs().includes(tab));
}

const currentVenue = () => (currentTab() === "all" ? "consolidated" : currentTab());

function showSymbol() {
  const [tab, venue] = [currentTab(), currentVenue()];
  for (const button of byId("tabs").children) {
    button.hidden = !tabs().includes(button.dataset.tab);
    button.ariaPressed = button.dataset.tab === tab;
  }
  byId("tabs").hidden = byId("venue-keys").hidden = tabs().length < 2;
  const quote = state.slots[venue];
  showQuote(state.symbol, venue, quote, absence());
  showLadders(tab === "all" ? tabs().slice(0, -1) : [tab], state.slots);
  markOwnOrders();
  follow(quote && !quote.pending ? state.symbol : "", venue, quote?.tick, [state.epoch, quote?.lot, quote?.sources]);
}

function absence() {
  if (!state.symbol || lines.has(state.symbol)) return "";
  return Object.values(state.venues).some(({ stale }) => stale) ? "Not known yet: a venue is not heard" : "No such symbol";
}

function showSales(sales) {
  const quote = state.slots[currentVenue()];
  // An outside consolidated feed repeats the venues' trades.
  const venues = quote?.venue === "consolidated" && !quote.sources.includes("consolidated") ? ["primary", "ats"] : [quote?.venue];
  addSales(sales.filter((sale) => venues.includes(sale.venue)), quote?.tick);
}

function forgetSales() {
  state.sales = [];
  state.epoch++;
  clearSales();
}

function chooseTab(tab) {
  if (!tabs().includes(tab)) return;
  state.tab = tab;
  showSymbol();
  clearSales();
  showSales(state.sales);
}

/** A run of arrow keys makes one entry in the browser's history. */
function choose(symbol, isStep = false) {
  if (symbol === state.symbol) return;
  history[isStep && steppedTo === state.symbol ? "replaceState" : "pushState"](null, "", `#${encodeURIComponent(symbol)}`);
  steppedTo = isStep ? symbol : "";
  followAddress();
}

function followAddress() {
  takeLinkedKey();
  const symbol = linkedSymbol() || (lines.keys().next().value ?? "");
  const line = lines.get(symbol);
  if (symbol && !location.hash) history.replaceState(null, "", `#${encodeURIComponent(symbol)}`);
  if (line && line.ariaSelected !== "true") reveal(line);
  lines.get(state.symbol)?.setAttribute("aria-selected", false);
  line?.setAttribute("aria-selected", true);
  byId("symbols").setAttribute("aria-activedescendant", line?.id ?? "");
  tradeIn(symbol, [...lines.keys()]);
  if (symbol === state.symbol) return;
  Object.assign(state, { symbol, slots: {} });
  forgetSales();
  showSymbol();
  send({ quotes: quoted() });
}

/** Scrolls the watchlist, and never the page. */
function reveal(line) {
  const [list, own] = [byId("symbols"), line].map((each) => each.getBoundingClientRect());
  byId("symbols").scrollTop += Math.min(0, own.top - list.top) + Math.max(0, own.bottom - list.bottom);
}

// Only the lines in sight are subscribed to.
const sight = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) inSight[isIntersecting ? "add" : "delete"](target.dataset.symbol);
  send({ rows: [...inSight] });
}, { root: byId("symbols"), rootMargin: "100px" });

function listSymbols(symbols) {
  const known = new Map(lines);
  lines.clear();
  sight.disconnect();
  inSight.clear();
  const list = document.createDocumentFragment();
  symbols.forEach((symbol, index) => {
    const line = known.get(symbol) ?? newLine(symbol);
    line.id = `line-${index}`;
    lines.set(symbol, list.appendChild(line));
    sight.observe(line);
  });
  const { scrollTop } = byId("symbols");
  byId("symbols").replaceChildren(list);
  byId("symbols").scrollTop = scrollTop;
  filter();
  followAddress();
}

function newLine(symbol) {
  const line = element("div", "", "line");
  line.role = "option";
  line.dataset.symbol = symbol;
  line.append(...[symbol, "", "", ""].map((text) => element("span", text)));
  line.onclick = () => choose(symbol);
  return line;
}

function showRow(row) {
  const [name, price, change, percent] = lines.get(row.symbol)?.children ?? [];
  if (!name) return;
  name.dataset.mark = row.stale ? "STALE" : (MARKS[row.phase] ?? "");
  put(price, grouped(row.price));
  put(change, signed(row.change, row.direction));
  put(percent, row.percent ? `${signed(row.percent, row.direction)}%` : "–");
  change.className = percent.className = row.direction;
}

function linkedSymbol() {
  const symbol = new URLSearchParams(`symbol=${location.hash.slice(1)}`).get("symbol");
  return lines.has(symbol) ? symbol : symbol.toUpperCase();
}

const found = () => [...lines.keys()].filter((symbol) => !lines.get(symbol).hidden);

function filter() {
  const wanted = byId("find").value.trim().toUpperCase();
  for (const [symbol, line] of lines) line.hidden = !symbol.toUpperCase().includes(wanted);
  byId("no-symbols").hidden = found().length > 0;
}

function step(by) {
  const symbols = found();
  const next = symbols[Math.max(0, symbols.indexOf(state.symbol) + by)];
  if (next) choose(next, true);
}

/** The line that the arrows chose, or else the symbol itself, or one that starts so, or one that holds it. */
function bestMatch(wanted) {
  const symbols = found();
  if (steppedTo === state.symbol && symbols.includes(steppedTo)) return steppedTo;
  const starting = symbols.filter((symbol) => symbol.toUpperCase().startsWith(wanted));
  return wanted && (starting[0] ?? symbols[0]);
}

addEventListener("keydown", (event) => {
  const { key, target } = event;
  const isTyping = target === byId("find");
  if (event.ctrlKey || event.metaKey || event.altKey || target.closest?.("form")) return;
  if ((key === "ArrowDown" || key === "ArrowUp") && target !== byId("sales")) {
    step(key === "ArrowDown" ? 1 : -1);
  } else if (isTyping && (key === "Enter" || key === "Escape")) {
    const match = bestMatch(target.value.trim().toUpperCase());
    target.value = "";
    filter();
    if (key === "Enter" && match) choose(match);
    byId("symbols").focus({ preventScroll: true });
  } else if (!isTyping && key === "/") {
    byId("find").focus();
  } else if (!isTyping && /^[1-4]$/.test(key)) {
    chooseTab(byId("tabs").children[key - 1].dataset.tab);
  } else {
    return;
  }
  event.preventDefault();
});
addEventListener("hashchange", followAddress);
byId("find").addEventListener("input", () => {
  steppedTo = "";
  filter();
});
byId("tabs").addEventListener("click", ({ target }) => chooseTab(target.dataset.tab));
takeLinkedKey();
showSymbol();
connect();
