// A client of the exchange's WebSocket API. The secret stays in the browser: only signatures are sent.

const ORDER_ID = /("orderId":)(\d+)/g; // kept as text: past the first partition, a number would be rounded to another order's
const encode = (text) => new TextEncoder().encode(text);

/** The exchange said no. Any other error leaves the outcome unknown. */
export class Refusal extends Error {}

export class WebApi {
  #link;
  #waiting = new Map();
  #lastId = 0;
  #clockAheadMs = 0;

  constructor(address, onEvent, onClose) {
    this.#link = new WebSocket(`${address.replace(/^http/, "ws").replace(/\/$/, "")}/ws-api/v3`);
    this.#link.onmessage = ({ data }) => {
      const { id, event, result, error, status } = JSON.parse(data.replace(ORDER_ID, '$1"$2"'));
      if (event) return onEvent(event);
      const { resolve, reject } = this.#waiting.get(id) ?? {};
      this.#waiting.delete(id);
      if (error) reject?.(new (status < 500 && status !== 408 ? Refusal : Error)(error.msg));
      else resolve?.(result);
    };
    this.#link.onclose = () => {
      for (const { reject } of this.#waiting.values()) reject(new Error(`No connection to ${address}.`));
      this.#waiting.clear();
      onClose();
    };
  }

  async logOn(apiKey, secret) {
    await new Promise((resolve, reject) => {
      this.#waiting.set(0, { reject });
      this.#link.onopen = resolve;
    });
    this.#clockAheadMs = (await this.#send("time", {})).serverTime - Date.now();
    const params = { apiKey, timestamp: Date.now() + this.#clockAheadMs };
    const key = await crypto.subtle.importKey("raw", encode(secret), { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
    const signed = await crypto.subtle.sign("HMAC", key, encode(`apiKey=${apiKey}&timestamp=${params.timestamp}`));
    const signature = [...new Uint8Array(signed)].map((byte) => byte.toString(16).padStart(2, "0")).join("");
    await this.#send("session.logon", { ...params, signature });
    await this.#send("userDataStream.subscribe", {});
  }

  call(method, params = {}) {
    return this.#send(method, { ...params, timestamp: Date.now() + this.#clockAheadMs });
  }

  close() {
    this.#link.onmessage = this.#link.onclose = null;
    this.#link.close();
  }

  #send(method, params) {
    if (this.#link.readyState !== WebSocket.OPEN) return Promise.reject(new Refusal("Not connected."));
    const id = ++this.#lastId;
    this.#link.send(JSON.stringify({ id, method, params }));
    return new Promise((resolve, reject) => this.#waiting.set(id, { resolve, reject }));
  }
}
