// The connection, the watchlist, and what is chosen.

import { follow } from "./chart.js";
import { KEPT_SALES, addSales, clearSales, showLadders, showQuote } from "./panels.js";
import { VENUES, byId, element, grouped, put, signed } from "./text.js";

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 3000;
const SILENCE_MS = 8000;
const MARKS = { halted: "HALT", closed: "CLSD", opening: "AUCT", closing: "AUCT", reopening: "AUCT" };

const state = { symbol: "", tab: "", venues: {}, slots: {}, sales: [], epoch: 0 };
const lines = new Map(); // the watchlist's, by symbol
const inSight = new Set();
let link = null;
let retryMs = FIRST_RETRY_MS;
let watchdog = 0;

function send(request) {
  if (link?.readyState === WebSocket.OPEN) link.send(JSON.stringify(request));
}

function connect() {
  link = new WebSocket(new URL("api/stream", location.href).href.replace(/^http/, "ws"));
  link.onopen = () => {
    retryMs = FIRST_RETRY_MS;
    forgetSales();
    showLink(true);
    send({ rows: [...inSight], quotes: state.symbol ? [state.symbol] : [], frames: 1 });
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
    const newest = state.sales.at(-1)?.stamp ?? 0;
    const sales = trades.list.filter((sale) => sale.stamp > newest).slice(-KEPT_SALES);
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
  const quote = state.slots[venue];
  showQuote(state.symbol, venue, quote);
  showLadders(tab === "all" ? tabs().slice(0, -1) : [tab], state.slots);
  follow(quote ? state.symbol : "", venue, quote?.tick, [state.epoch, quote?.lot]);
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

function choose(symbol) {
  lines.get(state.symbol)?.setAttribute("aria-selected", false);
  const line = lines.get(symbol);
  if (line) {
    line.ariaSelected = true;
    line.scrollIntoView({ block: "nearest" });
    byId("symbols").setAttribute("aria-activedescendant", line.id);
  }
  if (symbol === state.symbol) return;
  Object.assign(state, { symbol, slots: {} });
  history.replaceState(null, "", `#${encodeURIComponent(symbol)}`);
  forgetSales();
  showSymbol();
  send({ quotes: [symbol] });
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
  byId("symbols").replaceChildren(list);
  filter();
  const first = [state.symbol, linkedSymbol(), symbols[0]].find((symbol) => lines.has(symbol));
  if (first) choose(first);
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
  if (next) choose(next);
}

addEventListener("keydown", (event) => {
  const { key, target } = event;
  const isTyping = target === byId("find");
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if ((key === "ArrowDown" || key === "ArrowUp") && target !== byId("sales")) {
    step(key === "ArrowDown" ? 1 : -1);
  } else if (isTyping && (key === "Enter" || key === "Escape")) {
    const match = [target.value.trim().toUpperCase(), found()[0]].find((symbol) => lines.has(symbol));
    target.value = "";
    filter();
    if (key === "Enter" && match) choose(match);
    byId("symbols").focus();
  } else if (!isTyping && key === "/") {
    byId("find").focus();
  } else if (!isTyping && /^[1-4]$/.test(key)) {
    chooseTab(byId("tabs").children[key - 1].dataset.tab);
  } else {
    return;
  }
  event.preventDefault();
});
addEventListener("hashchange", () => lines.has(linkedSymbol()) && choose(linkedSymbol()));
byId("find").addEventListener("input", filter);
byId("tabs").addEventListener("click", ({ target }) => chooseTab(target.dataset.tab));
showSymbol();
connect();
