// The supervision tree, with its controls.

import { byId, element, KeyedList, moveByArrows, notify, setState, setText, span } from "./dom.js";
import { controlActor, may } from "./gateway.js";
import { counted, grouped } from "./values.js";

const TONES = { running: "good", idle: "quiet", stopped: "quiet", failed: "bad" };
const toneOf = ({ State }) => TONES[State] ?? "warn";

/** Each actor after its supervisor, with `twigs` saying how to draw the lines that lead to it. */
function inTreeOrder(actors) {
  const names = new Set(actors.map(({ Name }) => Name));
  const children = Map.groupBy(actors, ({ Supervisor }) => (names.has(Supervisor) ? Supervisor : null));
  const below = (name, stem) =>
    (children.get(name) ?? []).flatMap((actor, at, { length }) => {
      const isLast = at === length - 1;
      const twigs = [...stem, isLast ? "end" : "fork"];
      return [{ ...actor, twigs }, ...below(actor.Name, [...stem, isLast ? "" : "through"])];
    });
  return below(null, []);
}

function controlsOf({ Name, Kind, State }) {
  const isDown = State === "stopped" || State === "failed";
  const isAllowed = may("admin", Kind === "table" || Kind === "stream" ? Name.slice(Kind.length + 1) : "*");
  return [
    { action: isDown ? "start" : "restart", isAllowed, isPossible: true },
    // With the gateway suspended, there would be no page from which to resume it.
    { action: State === "suspended" ? "resume" : "suspend", isAllowed, isPossible: !isDown && Kind !== "gateway" },
  ];
}

function control(name) {
  const button = element("button", { className: "flat" });
  button.onclick = async () => {
    const action = button.value;
    try {
      await controlActor(name, action);
      notify(`Asked ${name} to ${action}`);
    } catch ({ message }) {
      notify(`Could not ${action} ${name}: ${message}`, "bad");
    }
  };
  return button;
}

function row(name, connection) {
  const cut = name.indexOf("/") + 1;
  const [lines, state] = [span(""), span("state")];
  const title = element("td", { title: name }, lines, span("quiet", name.slice(0, cut)), name.slice(cut));
  const [lag, restarts, memory] = [0, 1, 2].map(() => element("td", { className: "number" }));
  const buttons = [control(name), control(name)];
  const error = element("td", { colSpan: 6 });
  const fault = element("tr", { className: "fault" }, error);
  const cells = [title, element("td", {}, state), lag, restarts, memory, element("td", { className: "number" }, ...buttons)];
  function update(actor) {
    if (lines.dataset.twigs !== String(actor.twigs)) lines.replaceChildren(...actor.twigs.map((twig) => span(`twig ${twig}`)));
    lines.dataset.twigs = actor.twigs;
    setState(state, toneOf(actor), actor.State);
    setState(lag, Number(actor.Lag) ? "" : "quiet", grouped(actor.Lag ?? ""));
    setState(restarts, Number(actor.Restarts) ? "warn" : "quiet", grouped(actor.Restarts ?? ""));
    setState(memory, "quiet", actor.MBMemoryUsed === null ? "" : grouped(Math.round(actor.MBMemoryUsed)));
    setState(error, actor.State === "running" ? "warn" : "bad", actor.Error ?? "");
    fault.hidden = !actor.Error;
    controlsOf(actor).forEach(({ action, isAllowed, isPossible }, at) => {
      const label = action[0].toUpperCase() + action.slice(1);
      const disabled = !isAllowed || !isPossible || !connection.isOpen;
      Object.assign(buttons[at], { value: action, ariaLabel: `${label} ${name}`, disabled });
      buttons[at].title = isAllowed ? "" : "You may not administer this";
      setText(buttons[at], label);
    });
  }
  return { node: element("tbody", {}, element("tr", {}, ...cells), fault), update };
}

/** The headings, and the node at the root of the tree. */
const head = (table) => ({ node: table.tHead, update: ({ Node }) => setText(byId("actors-node"), Node ?? "") });

export class Actors {
  #query = null;

  constructor(connection) {
    const table = byId("actors").querySelector("table");
    this.list = new KeyedList(table, (name) => (name ? row(name, connection) : head(table)));
    moveByArrows(table, (from) => `button:enabled:${from.nextSibling ? "first" : "last"}-child`);
    if (may("read", "LVActors")) this.#query = connection.query({ sql: "SELECT * FROM LVActors", count: 2000 }, () => this.draw());
    else setText(byId("actors-empty"), "You may not read LVActors.");
  }

  draw() {
    const query = this.#query;
    if (!query) return;
    const actors = query.records();
    this.list.show([{ Name: "", Node: actors[0]?.Node }, ...inTreeOrder(actors)], ({ Name }) => Name);
    const states = [...Map.groupBy(actors, ({ State }) => State)].map(([state, { length }]) => `${length} ${state}`);
    const cut = query.total > actors.length ? [`the first of ${counted(query.total, "actor")}`] : [];
    setText(byId("actors-summary"), [...states.sort(), ...cut, ...(query.isStale ? ["stale"] : [])].join(" · "));
    setText(byId("actors-count"), String(actors.filter((actor) => ["warn", "bad"].includes(toneOf(actor))).length || ""));
    setText(byId("actors-empty"), query.error ?? "");
    byId("actors").classList.toggle("outdated", !query.isCurrent);
  }
}
