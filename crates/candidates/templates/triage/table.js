// A list's table. Only the rows near its visible part are in the page, which keeps a long one quick.

/** The height of a row in pixels. It must be the one in triage.css. */
const ROW_HEIGHT = 26;
/** The number of rows that are kept ready above and below the visible ones. */
const SPARE_ROWS = 10;
/** The place of the column of labels, after that of the rows' numbers. */
const LABEL_COLUMN = 1;

/** @type {(tag: string, properties?: object, ...children: (Node|string)[]) => any} */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

class Table {
  /**
   * Takes over the table in `box`, and gives it a column of labels and a filter for each column.
   * @param {HTMLElement} box
   * @param {string} widestLabel
   */
  constructor(box, widestLabel) {
    const table = /** @type {HTMLTableElement} */ (box.querySelector("table"));
    this.box = box;
    this.head = table.rows[0];
    /** Every row, by its number. */
    this.rows = [...table.tBodies[0].rows];
    /** @type {number[]} The numbers of the rows that pass the filters, in the chosen order. */
    this.order = [];
    this.selected = -1;

    const texts = [...this.head.cells].map(() => /** @type {string[]} */ ([]));
    for (const row of this.rows) {
      let index = 0;
      for (let cell = row.firstChild; cell; cell = cell.nextSibling) texts[index++].push(cell.textContent ?? "");
    }
    this.columns = texts.map((cells, index) => columnOf(this.head.cells[index].firstChild?.textContent ?? "", cells));
    /** The label of each row, which is empty if it has none. */
    this.labels = this.rows.map(() => "");
    this.columns.splice(LABEL_COLUMN, 0, { name: "label", cells: this.labels, numbers: null });
    this.head.cells[LABEL_COLUMN - 1].after(element("th", {}, "label", element("small", {}, "yours")));
    /** @type {HTMLInputElement[]} */
    this.inputs = [...this.head.cells].map((cell, index) => {
      const input = element("input", { placeholder: "filter", spellcheck: false, autocomplete: "off" });
      input.setAttribute("aria-label", `Filter ${this.columns[index].name}`);
      cell.replaceChildren(element("button", {}, ...cell.childNodes), input);
      return input;
    });

    // Two invisible rows stand in for those that are left out. The upper one holds each column's
    // longest text, so that the columns keep their widths while the table scrolls.
    const longest = this.columns.map(({ cells }) => cells.reduce((a, b) => (b.length > a.length ? b : a)));
    longest[LABEL_COLUMN] = widestLabel;
    this.above = element("tr", { className: "spacer" }, ...longest.map((text) => element("td", {}, text)));
    this.below = element("tr", { className: "spacer" }, element("td"));
    this.body = element("tbody", {}, this.above, this.below);
    table.tBodies[0].replaceWith(this.body);

    box.addEventListener("scroll", () => this.draw());
    addEventListener("resize", () => this.draw());
    addEventListener("beforeprint", () => this.drawRange(0, this.order.length));
    addEventListener("afterprint", () => this.draw());
  }

  /** The number of rows that the reader sees at once. */
  get pageLength() {
    return Math.max(1, Math.floor((this.box.clientHeight - this.head.offsetHeight) / ROW_HEIGHT));
  }

  /** Puts into the page the rows that can be seen, since the table is never taller than the window. */
  draw() {
    const length = Math.ceil(innerHeight / ROW_HEIGHT) + 2 * SPARE_ROWS;
    const wanted = Math.floor(this.box.scrollTop / ROW_HEIGHT) - SPARE_ROWS;
    const first = Math.max(0, Math.min(wanted, this.order.length - length));
    this.drawRange(first, Math.min(first + length, this.order.length));
  }

  /** @type {(first: number, end: number) => void} */
  drawRange(first, end) {
    const rows = this.order.slice(first, end).map((number) => this.upToDate(number));
    const kept = new Set([this.above, ...rows, this.below]);
    for (const row of [...this.body.rows]) if (!kept.has(row)) row.remove();
    // A row that is already in its place is left alone, so that it need not be laid out again.
    let previous = this.above;
    for (const row of rows) {
      if (previous.nextSibling !== row) previous.after(row);
      previous = row;
    }
    this.above.style.height = `${first * ROW_HEIGHT}px`;
    this.below.style.height = `${(this.order.length - end) * ROW_HEIGHT}px`;
  }

  /**
   * Row `number`, showing its label and whether it is selected.
   * @type {(number: number) => HTMLTableRowElement}
   */
  upToDate(number) {
    const [row, label] = [this.rows[number], this.labels[number]];
    if (row.cells.length < this.columns.length) row.insertCell(LABEL_COLUMN);
    const cell = row.cells[LABEL_COLUMN];
    if (cell.dataset.label !== label) cell.textContent = cell.dataset.label = label;
    const current = String(number === this.selected);
    if (row.getAttribute("aria-current") !== current) row.setAttribute("aria-current", current);
    return row;
  }

  /** Scrolls as little as will show the selected row, and the one after it. */
  showSelected() {
    // The box cannot scroll to a row until the spacers have their new heights.
    this.draw();
    const top = this.order.indexOf(this.selected) * ROW_HEIGHT;
    const least = top + 2 * ROW_HEIGHT + this.head.offsetHeight - this.box.clientHeight;
    this.box.scrollTop = Math.min(Math.max(this.box.scrollTop, least), top);
    this.draw();
  }
}

