// The quote, the ladders, and time and sales. Everything from the feeds is set as text.

import { VENUES, byId, decimalsOf, element, grouped, put, signed, size, unitsOf } from "./text.js";

const LEVELS = 10;
export const KEPT_SALES = 200;
const PHASES = {
  trading: "Trading", opening: "Opening auction", closing: "Closing auction",
  reopening: "Reopening auction", halted: "Halted", closed: "Closed",
};
const REASONS = { O1: "whole venue", CXL: "cancels only", LUDP: "volatility pause" };
const LEFT_OUT = { stale: "stale", halted: "halted", closed: "closed", currency: "in another currency" };

function showBadges(parent, badges) {
  const shown = badges.filter(Boolean);
  if (parent.dataset.shown === String(shown)) return;
  parent.dataset.shown = shown;
  parent.replaceChildren(...shown.map(([kind, text]) => element("span", text, `badge ${kind}`)));
}

function warnings(quote) {
  return [quote.crossed && ["crossed", "Crossed"], quote.locked && ["locked", "Locked"], quote.stale && ["stale", "Stale"]];
}

function leftOut(quote) {
  return Object.entries(quote.left_out).map(([venue, why]) => ["locked", `${VENUES[venue]} ${LEFT_OUT[why]}: left out`]);
}

/** `absence` says why there is no quote, if that is known. */
export function showQuote(symbol, venue, quote, absence) {
  const decimals = decimalsOf(quote?.tick);
  const price = (text) => grouped(text, decimals);
  put(byId("symbol"), symbol || "–");
  put(byId("slot"), [VENUES[venue], quote?.currency].filter(Boolean).join(" · "));
  put(byId("price"), price(quote?.price));
  byId("move").className = quote?.direction ?? "";
  const { change, percent, direction } = quote ?? {};
  put(byId("change"), change ? `${signed(change, direction, decimals)} (${signed(percent, direction)}%)` : "");
  document.title = symbol ? `${symbol} ${price(quote?.price)} · gapless` : "gapless";
  if (!quote) {
    showBadges(byId("badges"), [absence && ["stale", absence]]);
    byId("facts").replaceChildren();
    return;
  }
  const hasReason = quote.reason && ["halted", "reopening"].includes(quote.phase);
  showBadges(byId("badges"), [
    quote.pending && ["pending", "Looking up"],
    ...warnings(quote),
    ...leftOut(quote),
    quote.shows !== "none" && [quote.shows, quote.shows === "expected" ? "Expected price" : "Traded"],
    !quote.stale && quote.phase in PHASES && [quote.phase, PHASES[quote.phase] + (hasReason ? ` · ${REASONS[quote.reason] ?? quote.reason}` : "")],
  ]);
  if (quote.pending) return byId("facts").replaceChildren();
  const surplus = quote.imbalance > 0 ? "Buy" : quote.imbalance < 0 ? "Sell" : "";
  const facts = quote.expected
    ? {
        Paired: size(quote.paired, quote.lot),
        Imbalance: `${size(Math.abs(quote.imbalance), quote.lot)} ${surplus}`,
        Last: price(quote.last),
      }
    : { Open: price(quote.open), High: price(quote.high), Low: price(quote.low) };
  Object.assign(facts, {
    Volume: size(quote.volume, quote.lot),
    [quote.previous_close ? "Prev. close" : "Reference"]: price(quote.previous_close ?? quote.reference_price),
    "Prev. volume": quote.previous_close ? size(quote.previous_volume, quote.lot) : null,
    "Lower limit": price(quote.lower_limit),
    "Upper limit": price(quote.upper_limit),
    "Par value": quote.par_value,
  });
  byId("facts").replaceChildren(...Object.entries(facts).filter(([, value]) => value).map(([name, value]) => {
    const fact = element("div");
    fact.append(element("dt", name), element("dd", value));
    return fact;
  }));
}

function newLadder(venue) {
  const table = byId("ladder").content.firstElementChild.cloneNode(true);
  table.dataset.venue = venue;
  put(table.querySelector("b"), VENUES[venue]);
  for (let level = 0; level < LEVELS; level++) {
    table.tBodies[0].insertRow().append(...Array.from({ length: 4 }, () => element("td")));
  }
  return byId("ladders").appendChild(table);
}

const ladders = Object.keys(VENUES).map(newLadder);

export function showLadders(venues, slots) {
  const decimals = Math.max(0, ...Object.values(slots).map((quote) => decimalsOf(quote.tick)));
  // One scale for all that are shown, so that bars compare across venues.
  const sizes = venues.flatMap((venue) => {
    const { bids = [], asks = [], lot } = slots[venue] ?? {};
    return [...bids, ...asks].map(([, lots]) => lots * lot);
  });
  const largest = Math.max(...sizes);
  for (const table of ladders) {
    const quote = slots[table.dataset.venue];
    table.hidden = !venues.includes(table.dataset.venue);
    if (table.hidden) continue;
    table.classList.toggle("stale", Boolean(quote?.stale));
    const isAside = quote && quote.phase !== "trading" && !quote.stale && table.dataset.venue !== "consolidated";
    showBadges(table.querySelector(".marks"), quote ? [isAside && [quote.phase, quote.phase], ...warnings(quote)] : [["", "Not listed"]]);
    put(table.querySelector(".spread"), quote?.spread ? `Spread ${grouped(quote.spread, decimals)}` : "");
    table.tFoot.hidden = !quote || quote.stale || quote.bids.length + quote.asks.length > 0;
    put(table.tFoot.rows[0].cells[0], quote?.pending ? "Looking up" : "No orders");
    [...table.tBodies[0].rows].forEach((row, level) => {
      for (const [side, priceCell, sizeCell] of [["bid", 1, 0], ["ask", 2, 3]]) {
        const [price, lots] = quote?.[`${side}s`][level] ?? [];
        put(row.cells[priceCell], price ? grouped(price, decimals) : "");
        put(row.cells[sizeCell], price ? size(lots, quote.lot) : "");
        row.style.setProperty(`--${side}`, `${price ? (50 * lots * quote.lot) / largest : 0}%`);
      }
    });
  }
}

let lastSale = null;

export function clearSales() {
  lastSale = null;
  byId("sales").replaceChildren();
  byId("no-sales").hidden = false;
}

/** Oldest first. A price is coloured by its last move. */
export function addSales(sales, tick) {
  const list = byId("sales");
  for (const sale of sales) {
    if (sale.afterGap) list.prepend(element("p", "earlier trades skipped", "gap"));
    const units = unitsOf(sale.price);
    const step = units - (lastSale?.units ?? units);
    lastSale = { units, direction: step > 0 ? "up" : step < 0 ? "down" : lastSale?.direction };
    const line = element("div", "", "line");
    line.append(
      element("span", sale.time),
      element("span", grouped(sale.price, decimalsOf(tick)), lastSale.direction ?? ""),
      element("span", size(sale.quantity, sale.lot)),
      element("span", sale.venue === "consolidated" ? "Cons." : VENUES[sale.venue]),
    );
    list.prepend(line);
  }
  while (list.childElementCount > KEPT_SALES) list.lastElementChild.remove();
  byId("no-sales").hidden = list.childElementCount > 0;
}
