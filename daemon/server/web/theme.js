// The light or the dark theme: the system's, until the button chooses one.
import {find} from "./dom.js";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/**
 * Reads or stores the theme. localStorage throws if the browser blocks it.
 * @param {string} [theme]
 */
function storedTheme(theme) {
  try {
    if (theme)
      localStorage.setItem("pmud-theme", theme);
    return localStorage.getItem("pmud-theme");
  } catch {
    return null;
  }
}

/** @param {() => void} redraw */
export function followTheme(redraw) {
  /** @param {string} [theme] */
  function apply(theme = storedTheme() ?? (prefersDark.matches ? "dark" : "light")) {
    document.documentElement.dataset.theme = theme;
    find("#theme").textContent = theme === "dark" ? "Light" : "Dark";
    redraw();
  }
  prefersDark.onchange = () => apply();
  find("#theme").onclick = () => {
    const theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
    storedTheme(theme);
    apply(theme);
  };
  apply();
}
