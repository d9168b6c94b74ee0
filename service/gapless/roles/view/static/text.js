// Prices arrive as decimal text and stay text. Arithmetic on them uses BigInt.

export const VENUES = { primary: "Primary", ats: "ATS", consolidated: "Consolidated" };
const MOST_DECIMALS = 30;
export const byId = (id) => document.getElementById(id);

export function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

export function put(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export const decimalsOf = (decimal) => decimal?.split(".")[1]?.length ?? 0;

/** With thousands separators, and padded to `decimals`. Nothing is ever rounded. */
export function grouped(decimal, decimals = 0) {
  if (decimal == null) return "–";
  const [whole, fraction = ""] = decimal.split(".");
  const digits = fraction.padEnd(decimals, "0");
  return whole.replace(/\B(?=(\d{3})+$)/g, ",") + (digits && `.${digits}`);
}

export function signed(decimal, direction, decimals = 0) {
  return (direction === "up" ? "+" : "") + grouped(decimal, decimals);
}

/** So many lots, in the base asset. */
export function size(lots, lot) {
  const decimals = decimalsOf(lot);
  const digits = (BigInt(lots) * BigInt(lot.replace(".", ""))).toString().padStart(decimals + 1, "0");
  return grouped(decimals ? `${digits.slice(0, -decimals)}.${digits.slice(-decimals)}` : digits);
}

export function unitsOf(price) {
  const [whole, fraction = ""] = price.split(".");
  return BigInt(whole + fraction.padEnd(MOST_DECIMALS, "0"));
}
