// A window onto a live result that the gateway holds.

import { fieldOf, textOf } from "./values.js";

const RETRY_MS = 1500;

export class LiveQuery {
  fields = [];
  /** The numbers of the key's columns, or null if the result does not show them all. */
  key = null;
  total = 0;
  start = 0;
  /** Each is `{id, cells, was}`, where `was` holds its former cells if the last message changed them. */
  rows = [];
  /** How many rows the gateway has, while it has yet to give them in the order asked for. Otherwise null. */
  loading = 0;
  error = null;
  isStale = false;
  /** Whether `changedAt` is the time of a change, or only of the query's start. */
  hasChanged = false;
  changedAt = 0;
  #id;
  #retry;
  #hasAnswered = false;

  constructor(connection, request, onChange) {
    this.connection = connection;
    this.request = { params: {}, columns: null, sort: [], start: 0, ...request };
    this.onChange = onChange;
    this.#id = connection.add(this);
  }

  get isCurrent() {
    return this.connection.isOpen && this.loading === null && !this.error && !this.isStale;
  }

  /** Changes any of `start`, `count` and `sort`. */
  move(change) {
    const before = JSON.stringify(this.request);
    const { start, count, sort } = Object.assign(this.request, change);
    if (JSON.stringify(this.request) !== before) this.connection.send({ do: "move", id: this.#id, start, count, sort });
  }

  reopen() {
    this.close();
    this.loading = 0;
    this.#hasAnswered = false;
    this.#id = this.connection.add(this);
  }

  close() {
    clearTimeout(this.#retry);
    this.connection.remove(this.#id);
  }

  row(at) {
    return this.rows[at - this.start];
  }

  /** For the page's own queries, whose columns' names it knows. */
  records() {
    return this.rows.map(({ cells }) => Object.fromEntries(this.fields.map(({ name }, at) => [name, textOf(cells[at])])));
  }

  receive(message, arrivedAt) {
    for (const row of this.rows) row.was = null;
    if (message.kind === "error") {
      // One that was running may have failed only because its table has a new definition.
      if (this.#hasAnswered) this.reopen();
      else this.#fail(message);
    } else if (message.kind === "loading") {
      this.loading = message.count;
    } else {
      this.#takeRows(message, arrivedAt);
    }
    this.onChange(this);
  }

  #fail({ message, may_pass }) {
    Object.assign(this, { error: message, loading: null, rows: [], total: 0 });
    if (may_pass) this.#retry = setTimeout(() => this.reopen(), RETRY_MS);
  }

  #takeRows(message, arrivedAt) {
    if (message.fields) {
      const fields = message.fields.map(fieldOf);
      // The same list means the same columns, so that whoever shows them can tell by identity.
      if (JSON.stringify(fields) !== JSON.stringify(this.fields)) this.fields = fields;
      this.key = message.key;
      this.rows = [];
    }
    const held = new Map(this.rows.map((row) => [row.id, row]));
    for (const [id, ...cells] of message.rows) held.set(id, { id, cells, was: held.get(id)?.cells ?? null });
    this.rows = (message.order ?? this.rows.map(({ id }) => id)).map((id) => held.get(id));
    this.#hasAnswered = true;
    this.error = this.loading = null;
    this.total = message.total;
    this.start = message.start;
    this.isStale = message.is_stale;
    this.hasChanged = message.has_changed;
    this.changedAt = arrivedAt - message.age * 1000;
  }
}
