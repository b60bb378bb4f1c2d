// The one WebSocket. It notices a silent gateway, connects again by itself, and hands on messages once a frame.

import { LiveQuery } from "./live.js";

const PING_MS = 2000;
const UNANSWERED_PINGS = 3;
const LONGEST_WAIT_MS = 3000;

export class Connection {
  isOpen = false;
  /** When the gateway last spoke. */
  heardAt = null;
  #socket = null;
  #queries = new Map();
  #lastId = 0;
  #waiting = [];
  #isFrameDue = false;
  #unanswered = 0;
  #failures = 0;

  /** `mayConnect` is asked after each loss, and resolves to whether it is worth opening a socket. */
  constructor(url, mayConnect, onChange) {
    Object.assign(this, { url, mayConnect, onChange });
    this.#connect();
    setInterval(() => this.#ping(), PING_MS);
  }

  query(request, onChange) {
    return new LiveQuery(this, request, onChange);
  }

  /** Returns the number by which the gateway will know it. */
  add(query) {
    this.#queries.set(++this.#lastId, query);
    this.send({ do: "open", id: this.#lastId, ...query.request });
    return this.#lastId;
  }

  remove(id) {
    if (this.#queries.delete(id)) this.send({ do: "close", id });
  }

  send(message) {
    if (this.isOpen) this.#socket.send(JSON.stringify(message));
  }

  #connect() {
    const socket = (this.#socket = new WebSocket(this.url));
    this.#unanswered = 0;
    socket.onopen = () => {
      this.isOpen = true;
      this.heardAt = new Date();
      for (const query of [...this.#queries.values()]) query.reopen();
      this.onChange();
    };
    socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    socket.onclose = () => this.#lose();
  }

  #receive(message) {
    this.heardAt = new Date();
    this.#unanswered = this.#failures = 0;
    if (message.kind === "pong") return;
    // The gateway sends no more of a query until this is acknowledged, and a hidden tab has no frames. So at most
    // one message waits for each query, and the next holds the net change.
    this.#waiting.push([message, performance.now()]);
    if (!this.#isFrameDue) requestAnimationFrame(() => this.#deliver());
    this.#isFrameDue = true;
  }

  #deliver() {
    this.#isFrameDue = false;
    for (const [message, arrivedAt] of this.#waiting.splice(0)) {
      const query = this.#queries.get(message.id);
      if (!query) continue;
      this.send({ do: "ack", id: message.id });
      try {
        query.receive(message, arrivedAt);
      } catch (error) {
        reportError(error);
      }
    }
  }

  #ping() {
    if (!this.#socket) return;
    if (++this.#unanswered > UNANSWERED_PINGS) this.#lose();
    else this.send({ do: "ping" });
  }

  #lose() {
    const socket = this.#socket;
    socket.onopen = socket.onmessage = socket.onclose = this.#socket = null;
    socket.close();
    this.isOpen = false;
    this.#waiting = [];
    this.onChange();
    this.#tryLater();
  }

  #tryLater() {
    const wait = Math.min(250 * 2 ** this.#failures++, LONGEST_WAIT_MS) * (0.75 + Math.random() / 4);
    setTimeout(async () => ((await this.mayConnect()) ? this.#connect() : this.#tryLater()), wait);
  }
}
