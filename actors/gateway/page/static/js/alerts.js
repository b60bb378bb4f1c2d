// Alerts: rules that need attention, and then the latest raises, each with its clearing and its failed deliveries.

import { byId, element, KeyedList, setState, setText, span } from "./dom.js";
import { may } from "./gateway.js";
import { counted, duration, plainTime } from "./values.js";

const MAX_SHOWN = 200;
const QUERIES = {
  LVAlerts: `SELECT AlertID, Created, AlertRuleName, AlertRuleGUID, AlertKey, Event, Severity, Message, Late, Suppressed
    FROM LVAlerts ORDER BY Created DESC, Number DESC LIMIT ${MAX_SHOWN}`,
  LVAlertDeliveries: `SELECT DeliveryID, AlertID, AlertRuleName, Action, State, Attempts, Error, LastModified
    FROM LVAlertDeliveries WHERE State <> 'delivered' ORDER BY LastModified DESC LIMIT ${MAX_SHOWN}`,
  LVAlertRulesStatus: "SELECT Name, Enabled, Status, StatusMessage, Raised FROM LVAlertRulesStatus",
};

const levelOf = (severity) => (severity >= 5 ? ["bad", "high"] : severity >= 3 ? ["warn", "medium"] : ["quiet", "low"]);

/** Newest first, with each clearing joined to its raising where both are there. */
function paired(events) {
  const [shown, raised] = [[], new Map()];
  for (const event of events.toReversed()) {
    const subject = `${event.AlertRuleGUID}${event.AlertKey}`;
    if (event.Event === "cleared" && raised.has(subject)) raised.get(subject).clearedAt = event.Created;
    else shown.push(event);
    if (event.Event === "raised") raised.set(subject, event);
    else raised.delete(subject);
  }
  return shown.reverse();
}

function ofEvent({ AlertID, Created, AlertRuleName, Event, Severity, Message, Late, Suppressed, clearedAt }, deliveries) {
  const isOver = Event === "cleared" || clearedAt !== undefined;
  const [tone, level] = Event === "gap" ? ["warn", "gap"] : levelOf(Number(Severity));
  const remarks = [
    clearedAt && `cleared in ${duration(Date.parse(clearedAt) - Date.parse(Created))}`,
    Event === "cleared" && "cleared",
    Event === "raised" && Late === "true" && "late",
    Event === "raised" && Suppressed === "true" && "no actions",
  ];
  const faults = deliveries.map(faultOf).join("\n");
  return { id: AlertID, time: Created, rule: AlertRuleName, tone: isOver ? "quiet" : tone, level, Message, isOver, remarks, faults };
}

const faultOf = ({ Action, State, Attempts, Error }) => `${Action} ${State} (${counted(Number(Attempts), "attempt")}): ${Error}`;

function ofDelivery(delivery) {
  const { DeliveryID, LastModified, AlertRuleName } = delivery;
  return { id: DeliveryID, time: LastModified, rule: AlertRuleName, tone: "bad", level: "unsent", Message: faultOf(delivery) };
}

function ofRule({ Name, Status, StatusMessage }) {
  return { id: `/${Name}`, rule: Name, tone: Status === "failed" ? "bad" : "warn", level: "rule", Message: StatusMessage ?? Status };
}

function line() {
  const [when, state, name, message, remark, fault] = ["quiet", "state", "rule-name", "", "remark", "fault"].map((kind) => span(kind));
  const node = element("div", { className: "alert", role: "listitem" }, when, state, span("message", name, message, remark), fault);
  function update({ time = null, rule, tone, level, Message, isOver = false, remarks = [], faults = "" }) {
    const isToday = time?.startsWith(new Date().toISOString().slice(0, 10));
    setText(when, time === null ? "now" : isToday ? time.slice(11, 19) : time.slice(0, 10));
    when.title = time === null ? "" : `${plainTime(time)} UTC`;
    setState(state, tone, level);
    setText(name, rule);
    setText(message, Message ?? "");
    setText(remark, remarks.filter(Boolean).join(" · "));
    setText(fault, faults);
    node.classList.toggle("over", isOver);
  }
  return { node, update };
}

export class Alerts {
  #queries = {};
  #list = new KeyedList(byId("alert-rows"), line);

  constructor(connection) {
    this.connection = connection;
  }

  /** A node makes these tables when they are first asked for, which a page should not do merely by being open. */
  watchIfAmong(tables) {
    if (tables.some(({ name }) => name === "LVAlerts")) {
      for (const [name, sql] of Object.entries(QUERIES)) {
        if (may("read", name)) this.#queries[name] ??= this.connection.query({ sql, count: 5000 }, () => this.draw());
      }
    }
    this.draw();
  }

  draw() {
    const queries = Object.values(this.#queries);
    const [events, deliveries, rules] = Object.keys(QUERIES).map((name) => this.#queries[name]?.records() ?? []);
    const failures = Map.groupBy(deliveries, ({ AlertID }) => AlertID);
    const shown = paired(events).map((event) => ofEvent(event, failures.get(event.AlertID) ?? []));
    const ids = new Set(shown.map(({ id }) => id));
    const others = deliveries.filter(({ AlertID }) => !ids.has(AlertID)).map(ofDelivery);
    const troubled = rules.filter(({ Enabled, Status }) => Enabled === "true" && Status !== "running").map(ofRule);
    const items = [...troubled, ...[...shown, ...others].sort((a, b) => Date.parse(b.time) - Date.parse(a.time))];
    this.#list.show(items, ({ id }) => id);

    const raised = rules.reduce((sum, { Raised }) => sum + Number(Raised), 0);
    const summary = [
      rules.length && `${counted(rules.length, "rule")} · ${raised} raised now`,
      deliveries.length && `${deliveries.length}${deliveries.length === MAX_SHOWN ? " or more" : ""} undelivered`,
      events.length === MAX_SHOWN && `the last ${MAX_SHOWN} events`,
      queries.some(({ isStale }) => isStale) && "stale",
    ];
    setText(byId("alerts-summary"), summary.filter(Boolean).join(" · "));
    setText(byId("alerts-count"), String(raised || ""));
    const hint = rules.length ? "No alerts so far." : "No alerts. Add rules under alerts in tickplant.conf.";
    const error = may("read", "LVAlerts") ? queries.find((query) => query.error)?.error : "You may not read LVAlerts.";
    setText(byId("alerts-empty"), error ?? (items.length ? "" : hint));
    byId("alerts").classList.toggle("outdated", queries.some(({ isCurrent }) => !isCurrent));
  }
}
