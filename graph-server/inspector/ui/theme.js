// The theme follows the system's until it is switched.

const ITEM = "deepgraph-theme";
const { dataset } = document.documentElement;

export function restoreTheme() {
  dataset.theme = localStorage.getItem(ITEM) ?? "";
}

export function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (dataset.theme || system) === "dark" ? "light" : "dark";
  localStorage.setItem(ITEM, next === system ? "" : next);
  restoreTheme();
}
