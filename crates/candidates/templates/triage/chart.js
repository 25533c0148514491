// A list's chart, which follows the table's filters, labels and selection.

/** A click selects the nearest mark within this many pixels, since the marks are small. */
const CLICK_REACH = 16;

class Chart {
  /**
   * @param {SVGSVGElement} svg
   * @param {(row: number) => void} select Is called with the row whose mark was clicked.
   */
  constructor(svg, select) {
    this.svg = svg;
    /** @type {SVGElement[]} The mark of each row, by its number. */
    this.marks = [];
    for (const mark of svg.querySelectorAll("a")) {
      this.marks[Number(mark.dataset.row)] = /** @type {any} */ (mark);
      mark.removeAttribute("href");
    }
    /** @type {number[]} */
    this.shown = [];
    this.ring = element("div", { className: "ring" });
    svg.after(this.ring);
    svg.addEventListener("click", (event) => {
      const row = this.rowAt(event);
      if (row >= 0) select(row);
    });
  }

  /**
   * The middle of a row's mark, as shares of the chart's width and height.
   * @type {(row: number) => number[]}
   */
  place(row) {
    const [circle, { width, height }] = [this.marks[row].querySelector("circle"), this.svg.viewBox.baseVal];
    return [Number(circle?.getAttribute("cx")) / width, Number(circle?.getAttribute("cy")) / height];
  }

  /**
   * The row whose mark is under a click or else nearest to it, or -1 if none is near.
   * @type {(event: MouseEvent) => number}
   */
  rowAt({ target, clientX, clientY }) {
    const hit = /** @type {Element} */ (target).closest("a");
    if (hit && !(target instanceof SVGPathElement)) return Number(hit.dataset.row);
    const { left, top, width, height } = this.svg.getBoundingClientRect();
    let [nearest, least] = [hit ? Number(hit.dataset.row) : -1, CLICK_REACH];
    for (const row of this.shown) {
      const [x, y] = this.place(row);
      const distance = Math.hypot(left + x * width - clientX, top + y * height - clientY);
      if (distance < least) [nearest, least] = [row, distance];
    }
    return nearest;
  }

  /**
   * Shows only the marks of `rows`. What is not in the list is shown only if all of them are.
   * @type {(rows: number[]) => void}
   */
  showOnly(rows) {
    const wanted = new Set((this.shown = rows));
    this.marks.forEach((mark, row) => mark.classList.toggle("left-out", !wanted.has(row)));
    this.svg.classList.toggle("narrowed", rows.length < this.marks.length);
  }

  /** @type {(row: number, label: string) => void} */
  setLabel(row, label) {
    this.marks[row].dataset.label = label;
  }

  /**
   * Puts the ring around a row's mark, or hides it if `row` is -1.
   * @type {(row: number) => void}
   */
  select(row) {
    this.ring.hidden = row < 0;
    if (row < 0) return;
    const [x, y] = this.place(row);
    Object.assign(this.ring.style, { left: `${100 * x}%`, top: `${100 * y}%` });
  }
}

