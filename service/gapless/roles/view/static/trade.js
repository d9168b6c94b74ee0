// The order form, and the account's open orders, fills and balances.

import { byId, element, grouped, put } from "./text.js";
import { Refusal, WebApi } from "./web-api.js";

const STORED = "gapless web key"; // for this tab, until it is closed
const RETRY_MS = 2000;
const REFRESH_MS = 300;
const SHOWN_FILLS = 50;
const SHOWN_ORDERS = 500;

const [signIn, ticket] = [byId("sign-in"), byId("ticket")];
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const webSymbol = (name) => name.replace(/[^A-Za-z0-9]/g, "");
const plain = (decimal) => (decimal.includes(".") ? decimal.replace(/\.?0+$/, "") : decimal);
let address = "";
let api = null;
let retry = 0;
let symbol = "";
let hasWebSymbol = false;
let orders = [];
let refreshing = null;

function say(text, isBad = false) {
  put(byId("outcome"), text);
  byId("outcome").className = isBad ? "down" : "";
}

/** Takes a key out of the address, so that it is not bookmarked or passed on with a link. */
export function takeLinkedKey() {
  const [place, query] = location.hash.split("?");
  if (query === undefined) return;
  history.replaceState(null, "", place);
  const { key, secret } = Object.fromEntries(new URLSearchParams(query));
  if (key && secret) useKey(key, secret);
}

export async function offerTrading() {
  const market = await fetch("api/market").then((response) => response.json()).catch(() => null);
  if (address || !market?.web_api) return;
  address = new URL(market.web_api.replace("{host}", location.hostname), location.href).href;
  byId("trade").hidden = false;
  connect();
}

/** The web API spells a symbol without its punctuation. An order must not go to another that is spelt alike. */
export function tradeIn(chosen, listed) {
  hasWebSymbol = listed.includes(chosen) && listed.filter((each) => webSymbol(each) === webSymbol(chosen)).length === 1;
  if (chosen === symbol) return;
  symbol = chosen;
  ticket.reset();
  put(byId("traded-symbol"), symbol);
  byId("fills").replaceChildren();
  if (document.body.classList.contains("trading")) say("");
  refresh();
}

function useKey(key, secret) {
  sessionStorage.setItem(STORED, JSON.stringify({ key, secret }));
  if (address) connect();
}

function disconnect() {
  clearTimeout(retry);
  api?.close();
  api = null;
  orders = [];
  markOwnOrders();
  document.body.classList.remove("trading");
  signIn.hidden = STORED in sessionStorage;
  byId("sign-out").hidden = !signIn.hidden;
}

function signOut(why = "") {
  sessionStorage.removeItem(STORED);
  disconnect();
  say(why, true);
}

function reconnect() {
  disconnect();
  say(`Reconnecting to ${address}`, true);
  retry = setTimeout(connect, RETRY_MS);
}

async function connect() {
  disconnect();
  const { key, secret } = JSON.parse(sessionStorage.getItem(STORED)) ?? {};
  if (!key) return;
  if (!isSecureContext) return signOut("A browser signs orders only on a page from https or localhost.");
  say("Signing in");
  const tried = (api = new WebApi(address, refresh, reconnect));
  try {
    await tried.logOn(key, secret);
  } catch (error) {
    if (api === tried) error instanceof Refusal ? signOut(error.message) : reconnect();
    return;
  }
  document.body.classList.add("trading");
  say("Click a price in the ladder to fill in an order.");
  refresh();
}

/** Each event makes it read the account again, so what is shown is always the exchange's own word. */
async function refresh() {
  if (!document.body.classList.contains("trading")) return;
  if (refreshing) return void (refreshing.isDue = true);
  refreshing = { isDue: true };
  while (refreshing.isDue && api) {
    refreshing.isDue = false;
    await readAccount().catch((error) => {
      say(`The account may be out of date: ${error.message}`, true);
      refreshing.isDue = true;
      return pause(RETRY_MS);
    });
    await pause(REFRESH_MS);
  }
  refreshing = null;
}

async function readAccount() {
  const [asked, from] = [symbol, api];
  const fills = hasWebSymbol ? from.call("myTrades", { symbol: webSymbol(asked), limit: SHOWN_FILLS }) : Promise.resolve([]);
  fills.then(
    (found) => asked === symbol && from === api && fill("fills", found.reverse().map(fillLine), "No fills"),
    (error) => fill("fills", [], error.message),
  );
  const [account, open] = await Promise.all([
    from.call("account.status", { omitZeroBalances: true }), from.call("openOrders.status"),
  ]);
  if (from !== api) return;
  orders = open;
  for (const button of ticket.querySelectorAll("button")) button.disabled = !account.canTrade;
  if (!account.canTrade) say("This key cannot trade.");
  const more = orders.length > SHOWN_ORDERS ? [line(`and ${orders.length - SHOWN_ORDERS} older ones`)] : [];
  fill("orders", [...orders.slice(-SHOWN_ORDERS).reverse().map(orderLine), ...more], "No open orders");
  fill("balances", account.balances.map(({ asset, free, locked }) => line(asset, grouped(free), `${grouped(locked)} held`)), "No funds");
  markOwnOrders();
}

function line(...texts) {
  const made = element("div", "", "line");
  made.append(...texts.map((text) => element("span", text)));
  return made;
}

function fill(id, lines, emptyText) {
  byId(id).replaceChildren(...(lines.length ? lines : [element("p", emptyText)]));
}

function fillLine({ time, isBuyer, qty, price }) {
  const when = new Date(time).toLocaleString([], { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
  return line(when, `${isBuyer ? "Bought" : "Sold"} ${grouped(qty)} at ${grouped(price)}`);
}

function orderLine(order) {
  const filled = Number(order.executedQty) ? `, ${grouped(order.executedQty)} filled` : "";
  const price = Number(order.price) ? grouped(order.price) : "market";
  const made = line(order.symbol, `${order.side === "BUY" ? "Buy" : "Sell"} ${grouped(order.origQty)} at ${price}${filled}`);
  made.appendChild(element("button", "Cancel")).onclick = () => cancel(order);
  return made;
}

async function act(method, params, describe) {
  try {
    say(describe(await api.call(method, params)));
  } catch (error) {
    say(error instanceof Refusal ? error.message : `${error.message} Check your orders before you try again.`, true);
  }
  refresh();
}

function cancel(order) {
  return act("order.cancel", { symbol: order.symbol, orderId: order.orderId }, () => "Canceled");
}

const priceOf = (cell) => cell.textContent.replaceAll(",", "");
const sideOf = (cell) => (cell.cellIndex < 2 ? "BUY" : "SELL");

function ordersAt(priceCell) {
  const [name, side, price] = [webSymbol(symbol), sideOf(priceCell), plain(priceOf(priceCell))];
  return !hasWebSymbol ? [] : orders.filter((order) => order.symbol === name && order.side === side && order.isWorking && plain(order.price) === price);
}

/** Puts a cancel button beside the size of each level that holds an order of this account. */
export function markOwnOrders() {
  for (const row of document.querySelectorAll('.ladder:not([data-venue="ats"]) tbody tr')) {
    for (const [sizeCell, priceCell] of [[row.cells[0], row.cells[1]], [row.cells[3], row.cells[2]]]) {
      const button = sizeCell.querySelector("button");
      if (!ordersAt(priceCell).length) {
        button?.remove();
      } else if (!button) {
        const made = sizeCell.appendChild(element("button", "", "own"));
        made.title = made.ariaLabel = "Cancel your orders at this price";
        made.onclick = () => ordersAt(priceCell).forEach(cancel);
      }
    }
  }
}

byId("ladders").addEventListener("click", ({ target }) => {
  if (!api || !target.matches("td:nth-child(2), td:nth-child(3)") || !target.textContent) return;
  ticket.elements.price.value = priceOf(target);
  ticket.elements.quantity.focus();
});
ticket.addEventListener("submit", (event) => event.preventDefault());
ticket.addEventListener("click", async ({ target }) => {
  if (!target.dataset.side || !ticket.reportValidity()) return;
  if (!hasWebSymbol) return say("This symbol is not listed, or differs from another only in its punctuation.", true);
  const { price, quantity } = Object.fromEntries(new FormData(ticket));
  const order = { symbol: webSymbol(symbol), side: target.dataset.side, type: "LIMIT", timeInForce: "GTC", price, quantity };
  ticket.inert = true; // a double click is one order
  const placed = act("order.place", order, ({ status, executedQty }) => (
    { NEW: "Placed", FILLED: "Filled", PARTIALLY_FILLED: `Placed, ${executedQty} filled` }[status] ?? `Ended, ${executedQty} filled`
  ));
  await Promise.all([placed, pause(REFRESH_MS)]);
  ticket.inert = false;
});
signIn.addEventListener("submit", (event) => {
  event.preventDefault();
  useKey(signIn.elements.key.value.trim(), signIn.elements.secret.value.trim());
  signIn.reset();
});
byId("sign-out").onclick = () => signOut();
byId("lists").addEventListener("click", ({ target }) => {
  for (const button of target.dataset.list ? byId("lists").children : []) {
    button.ariaPressed = button === target;
    byId(button.dataset.list).hidden = button !== target;
  }
});
