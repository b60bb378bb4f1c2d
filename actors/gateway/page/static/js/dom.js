// Everything reaches the document as text nodes and properties. Nothing on this page is ever parsed as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const span = (className, ...children) => element("span", { className }, ...children);

/** Leaves equal text alone, so that a selection survives and a screen reader does not repeat itself. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function setState(node, tone, text) {
  node.dataset.tone = tone;
  setText(node, text);
}

/** Keeps one child for each key, in order. Children that stay are not made again, so they keep the focus. */
export class KeyedList {
  #made = new Map();

  /** `create(key)` returns `{node, update(item)}`. */
  constructor(parent, create) {
    this.parent = parent;
    this.create = create;
  }

  show(items, keyOf) {
    const wanted = new Map(items.map((item) => [keyOf(item), item]));
    for (const [key, { node }] of this.#made) {
      if (!wanted.has(key)) {
        node.remove();
        this.#made.delete(key);
      }
    }
    let previous = null;
    for (const [key, item] of wanted) {
      if (!this.#made.has(key)) this.#made.set(key, this.create(key));
      const { node, update } = this.#made.get(key);
      update(item);
      const place = previous ? previous.nextSibling : this.parent.firstChild;
      if (place !== node) this.parent.insertBefore(node, place);
      previous = node;
    }
  }
}

/** The up and down arrows move among what the selector finds. */
export function moveByArrows(container, selector) {
  container.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    const stops = [...container.querySelectorAll(selector(event.target))];
    stops[stops.indexOf(event.target) + step]?.focus();
    event.preventDefault();
  });
}

let noticeTimer;

export function notify(text, tone = "quiet") {
  const notice = byId("notice");
  setState(notice, tone, text);
  notice.title = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => setText(notice, ""), tone === "bad" ? 15000 : 3000);
}
