// Keyboard shortcuts, and their list.

import { byId, element } from "./dom.js";

// What the controls themselves do.
const BUILT_IN = [
  ["Enter", "Run the query; on a column's heading, sort"],
  ["Shift Enter", "Start a new line; on a heading, add to the sort"],
  ["↑ ↓ ← →", "Move in the grid, the tables and the actors"],
  ["Ctrl C", "Copy the cell"],
  ["Esc", "Leave a box, so that the keys above work"],
];

/** A shortcut is `[key, description, action]`. */
export function startKeys(shortcuts) {
  const dialog = byId("keys");
  const all = [...shortcuts, ["?", "Show this list", () => dialog.showModal()]];
  byId("show-keys").onclick = () => dialog.showModal();
  for (const [keys, description] of [...all, ...BUILT_IN]) {
    const caps = keys.split(" ").map((key) => element("kbd", {}, key));
    byId("key-list").append(element("dt", {}, ...caps), element("dd", {}, description));
  }
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || dialog.open) return;
    if (event.target.matches("input, textarea, select")) {
      if (event.key === "Escape") event.target.blur();
      return;
    }
    const [, , action] = all.find(([key]) => key === event.key.toUpperCase()) ?? [];
    if (!action) return;
    event.preventDefault();
    action();
  });
}
