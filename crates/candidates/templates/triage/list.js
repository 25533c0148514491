// One list: its filters, order, selection and labels, and the controls that change them.

class List {
  /** @param {HTMLElement} section The markup of list.html. */
  constructor(section) {
    this.section = section;
    /** @type {HTMLButtonElement[]} */
    this.buttons = [...section.querySelectorAll(/** @type {"button"} */ (".buttons button"))];
    this.labelButtons = this.buttons.filter((button) => button.dataset.action === "label");
    this.labelNames = this.labelButtons.map((button) => button.dataset.label ?? "");
    const widest = this.labelNames.reduce((a, b) => (b.length > a.length ? b : a));
    this.table = new Table(this.part(".rows"), widest);
    this.keys = this.table.rows.map((row) => row.dataset.key ?? "");
    const svg = section.querySelector("svg");
    this.chart = svg && new Chart(svg, (row) => this.goTo(row));
    this.figures = new Map([...section.querySelectorAll("figure")].map((one) => [Number(one.dataset.row), one]));
    /** @type {(?Filter)[]} The filter of each column, if it has one. */
    this.filters = [];
    /** The numbers of all rows, in the order of the last sort. */
    this.sorted = this.keys.map((_, row) => row);
    this.lastFilter = this.table.inputs[0];

    section.classList.add("ready");
    this.listen();
    this.readLabels();
    this.refresh();
  }

  /** @type {(selector: string) => HTMLElement} */
  part(selector) {
    return /** @type {HTMLElement} */ (this.section.querySelector(selector));
  }

  listen() {
    const { table } = this;
    for (const button of this.buttons) button.addEventListener("click", () => this.act(button.dataset));
    table.inputs.forEach((input, column) => {
      input.previousSibling?.addEventListener("click", () => this.sortBy(column));
      input.addEventListener("focus", () => (this.lastFilter = input));
      input.addEventListener("input", () => this.readFilters());
      input.addEventListener("keydown", ({ key }) => {
        if (key === "Enter" || key === "Escape") table.box.focus({ preventScroll: true });
      });
    });
    table.body.addEventListener("click", (/** @type {any} */ event) => {
      event.preventDefault();
      const row = table.rows.indexOf(event.target.closest("tr"));
      if (row >= 0) this.select(row);
      table.box.focus({ preventScroll: true });
    });
    // Another tab has changed a label.
    addEventListener("storage", () => {
      if (this.readLabels()) this.refresh();
    });
  }

  /**
   * Does what a button says.
   * @type {(data: DOMStringMap) => void}
   */
  act({ action, label = "" }) {
    switch (action) {
      case "previous": return this.step(-1);
      case "next": return this.step(1);
      case "unlabelled": return this.goToUnlabelled();
      case "label": return this.label(label);
      case "filter": this.lastFilter.focus(); return this.lastFilter.select();
      case "clear": return this.clearFilters();
      case "export": return this.exportLabels();
    }
  }

  /**
   * Sorts by a column: upwards, or downwards if it was sorted upwards. Ties keep the list's own order.
   * @type {(column: number) => void}
   */
  sortBy(column) {
    const { head, columns } = this.table;
    const isDown = head.cells[column].getAttribute("aria-sort") === "ascending";
    for (const cell of head.cells) cell.removeAttribute("aria-sort");
    head.cells[column].setAttribute("aria-sort", isDown ? "descending" : "ascending");
    this.sorted = this.keys.map((_, row) => row).sort(orderBy(columns[column], isDown ? -1 : 1));
    this.refresh(-1);
  }

  /** Applies what is typed in the filters. One that cannot be understood is marked, and lets all pass. */
  readFilters() {
    this.filters = this.table.inputs.map((input, column) => {
      const filter = parseFilter(this.table.columns[column], input.value);
      input.setAttribute("aria-invalid", String(!filter && input.value.trim() !== ""));
      return filter;
    });
    this.refresh();
  }

  clearFilters() {
    for (const input of this.table.inputs) input.value = "";
    this.readFilters();
  }

  /**
   * Shows the rows that pass the filters. Selects `wanted` if it is among them, and otherwise the first.
   * @type {(wanted?: number) => void}
   */
  refresh(wanted = this.table.selected) {
    const order = this.sorted.filter((row) => this.filters.every((filter) => !filter || filter(row)));
    this.table.order = order;
    this.chart?.showOnly(order);
    this.select(order.includes(wanted) ? wanted : (order[0] ?? -1));
  }

  /**
   * Selects a row, or none if `row` is -1, and shows its plot and its values.
   * @type {(row: number) => void}
   */
  select(row) {
    const { table, figures } = this;
    figures.get(table.selected)?.classList.remove("shown");
    figures.get(row)?.classList.add("shown");
    table.selected = row;
    this.chart?.select(row);
    this.part(".no-row").hidden = row >= 0;
    this.part(".no-plot").hidden = row < 0 || figures.has(row);
    const values = (row < 0 ? [] : table.columns).map(({ name, cells }) =>
      element("div", {}, element("dt", {}, name), element("dd", {}, cells[row] || "-")));
    this.part("dl").replaceChildren(...values);
    for (const button of this.labelButtons) {
      button.setAttribute("aria-pressed", String(button.dataset.label === table.labels[row]));
    }
    const labelled = table.labels.filter(Boolean).length;
    this.part("output").textContent = `${table.order.length} of ${table.rows.length} shown · ${labelled} labelled`;
    this.part("[data-action=export]").toggleAttribute("disabled", labelled === 0);
    table.showSelected();
  }

  /**
   * Selects a row, and scrolls the page if the buttons or the plot are out of sight.
   * @type {(row: number) => void}
   */
  goTo(row) {
    this.select(row);
    const plot = this.figures.get(row)?.querySelector("img") ?? this.table.box;
    const bottom = Math.max(...[plot, this.table.box].map((one) => one.getBoundingClientRect().bottom));
    const excess = bottom - innerHeight;
    const { top } = this.section.getBoundingClientRect();
    // In a window that is too low for both, the plot matters more than the buttons.
    if (top < -1 || excess > 1) scrollBy(0, Math.max(top, excess));
  }

  /**
   * The row that is `count` rows after the selected one, or the last that there is.
   * @type {(count: number) => number}
   */
  rowAfter(count) {
    const { order, selected } = this.table;
    return order[Math.max(0, Math.min(order.indexOf(selected) + count, order.length - 1))] ?? -1;
  }

  /** @type {(count: number) => void} */
  step(count) {
    this.goTo(this.rowAfter(count));
  }

  goToUnlabelled() {
    const { order, selected, labels } = this.table;
    const next = order.indexOf(selected) + 1;
    this.goTo([...order.slice(next), ...order.slice(0, next)].find((row) => !labels[row]) ?? selected);
  }

  /**
   * Labels the selected row and goes on to the next. Taking a label away stays on the row.
   * @type {(label: string) => void}
   */
  label(label) {
    const [row, next] = [this.table.selected, this.rowAfter(1)];
    if (row < 0) return;
    this.showLabel(row, label);
    if (!saveLabel(this.keys[row], label)) this.part(".unsaved").hidden = false;
    if (this.filters[LABEL_COLUMN]?.(row) === false) {
      this.refresh(next === row ? this.rowAfter(-1) : next);
      this.step(0);
    } else {
      this.goTo(label ? next : row);
    }
  }

  /** @type {(row: number, label: string) => void} */
  showLabel(row, label) {
    if (this.table.labels[row] === label) return;
    this.table.labels[row] = label;
    this.chart?.setLabel(row, label);
  }

  /**
   * Takes the labels from the browser's storage, unless that would drop some that could not be stored.
   * @type {() => boolean}
   */
  readLabels() {
    const warning = this.part(".unsaved");
    const stored = warning.hidden ? loadLabels(this.keys) : null;
    warning.hidden = stored !== null;
    stored?.forEach((label, row) => this.showLabel(row, label && this.labelNames.includes(label) ? label : ""));
    return stored !== null;
  }

  /** Saves every labelled row in the list's own order, whatever the filters are. */
  exportLabels() {
    const { columns, labels } = this.table;
    const title = document.querySelector("h1")?.textContent ?? "";
    const lines = [[...columns.map(({ name }) => name), "observation"]];
    labels.forEach((label, row) => {
      if (label) lines.push([...columns.map(({ cells }) => (isEmpty(cells[row]) ? "" : cells[row])), title]);
    });
    downloadCsv(`${this.section.dataset.name}_labels.csv`, lines);
  }
}

