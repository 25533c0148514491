// Starts the lists of the page, and hands each key to the one that the reader is working in.

/**
 * The list that has the focus if that can be seen, or else the one that fills most of the window.
 * @type {(lists: List[]) => List|undefined}
 */
function activeList(lists) {
  const seen = (/** @type {List} */ list) => {
    const { top, bottom } = list.section.getBoundingClientRect();
    return Math.min(bottom, innerHeight) - Math.max(top, 0);
  };
  const visible = lists.filter((list) => seen(list) > 0).sort((a, b) => seen(b) - seen(a));
  const hasFocus = (/** @type {List} */ list) => list.section.contains(document.activeElement);
  return visible.find((list) => hasFocus(list) && seen(list) > innerHeight / 4) ?? visible[0];
}

/** @type {(list: List, event: KeyboardEvent) => void} */
function handleKey(list, event) {
  const { pageLength } = list.table;
  /** @type {Record<string, number>} */
  const steps = { ArrowUp: -1, ArrowDown: 1, PageUp: -pageLength, PageDown: pageLength, Home: -Infinity, End: Infinity };
  const button = list.buttons.find((one) => one.querySelector("kbd")?.textContent === event.key);
  if (button) {
    event.preventDefault();
    // A key that is held down may step, but must not label one row after another.
    if (!event.repeat || ["previous", "next"].includes(button.dataset.action ?? "")) button.click();
  } else if (event.key in steps && list.section.contains(document.activeElement)) {
    // Elsewhere these keys scroll the page as usual.
    event.preventDefault();
    list.step(steps[event.key]);
  }
}

/**
 * Selects the row whose plot the address names, as in report.html#candidate_0003.
 * @type {(lists: List[]) => void}
 */
function followAddress(lists) {
  for (const list of lists) {
    const [row] = [...list.figures].find(([, figure]) => `#${figure.id}` === location.hash) ?? [];
    if (row === undefined) continue;
    if (!list.table.order.includes(row)) list.clearFilters();
    list.goTo(row);
  }
}

document.documentElement.classList.add("scripted");
addEventListener("DOMContentLoaded", () => {
  const sections = document.querySelectorAll(/** @type {"section"} */ (".triage"));
  const lists = [...sections].map((section) => new List(section));
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target instanceof HTMLInputElement) return;
    const list = activeList(lists);
    if (list) handleKey(list, event);
  });
  addEventListener("hashchange", () => followAddress(lists));
  followAddress(lists);
});
