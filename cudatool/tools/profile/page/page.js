// Launches and source lines are both tab lists: selecting a tab displays the panel that it controls.
const getSiblingTabs = (tab) => [...tab.parentElement.querySelectorAll(":scope > [role=tab]")];

function selectTab(selected) {
  for (const tab of getSiblingTabs(selected)) {
    tab.setAttribute("aria-selected", tab === selected);
    tab.tabIndex = tab === selected ? 0 : -1;
    document.getElementById(tab.getAttribute("aria-controls")).hidden = tab !== selected;
  }
  selected.focus();
}

document.addEventListener("click", ({ target }) => {
  const panelId = target.closest("[data-panel]")?.dataset.panel;
  const tab = panelId ? document.getElementById(`${panelId}-tab`) : target.closest("[role=tab]");
  if (tab) selectTab(tab);
});

// If no element has focus, the arrow keys start from the selected line.
document.addEventListener("keydown", (event) => {
  const isUnfocusedArrowKey = event.target === document.body && event.key.startsWith("Arrow");
  const tab = isUnfocusedArrowKey
    ? document.querySelector("section:not([hidden]) [aria-selected=true]")
    : event.target.closest("[role=tab]");
  if (!tab || event.altKey || event.ctrlKey || event.metaKey) return;
  const tabs = getSiblingTabs(tab);
  const index = tabs.indexOf(tab);
  const [previous, next, last] = [index - 1, index + 1, tabs.length - 1];
  const indexByKey = { ArrowDown: next, ArrowRight: next, ArrowUp: previous, ArrowLeft: previous, Home: 0, End: last };
  if (!tabs[indexByKey[event.key]]) return;
  event.preventDefault();
  selectTab(tabs[indexByKey[event.key]]);
});

document.getElementById("theme").addEventListener("click", () => {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
});
