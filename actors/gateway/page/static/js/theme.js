// Light or dark: by the system's setting, until the user chooses.

import { byId, element } from "./dom.js";

const THEMES = ["auto", "light", "dark"];
const STORED = "tickplant.theme";
const listeners = [];

export const onThemeChange = (listener) => listeners.push(listener);

/** A canvas cannot read the style sheet's variables. */
export function colour(name) {
  const probe = document.body.appendChild(element("i"));
  probe.style.color = `var(--${name})`;
  const resolved = getComputedStyle(probe).color;
  probe.remove();
  return resolved;
}

function apply(theme) {
  document.documentElement.dataset.theme = theme;
  byId("theme").textContent = `Theme: ${theme}`;
  for (const listener of listeners) listener();
}

// A browser that is set to keep no site data refuses even to be asked.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

export function startTheme() {
  apply(THEMES.find((theme) => theme === withStorage((storage) => storage.getItem(STORED))) ?? "auto");
  matchMedia("(prefers-color-scheme: dark)").onchange = () => apply(document.documentElement.dataset.theme);
  byId("theme").onclick = () => {
    const theme = THEMES[(THEMES.indexOf(document.documentElement.dataset.theme) + 1) % THEMES.length];
    withStorage((storage) => storage.setItem(STORED, theme));
    apply(theme);
  };
}
