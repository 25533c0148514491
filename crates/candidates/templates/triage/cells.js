// What the text of a cell means: its number, its order and the filters that it passes.

/**
 * @typedef {object} Column
 * @property {string} name
 * @property {string[]} cells The text of each row, by the row's number.
 * @property {?number[]} numbers The same as numbers, unless the column holds words.
 */

/** @typedef {(row: number) => boolean} Filter */

const NUMBER = /^[+-]?(?:\d+\.?(\d*)|\.(\d+))(?:e([+-]?\d+))?%?$/i;
const WORD_ORDER = new Intl.Collator("en", { numeric: true });

/** @type {(cell: string) => boolean} */
const isEmpty = (cell) => cell === "None" || cell === "-" || cell === "";

/** @type {(text: string) => number} */
const toNumber = (text) => (NUMBER.test(text) ? parseFloat(text) : NaN);

/** @type {(name: string, cells: string[]) => Column} */
function columnOf(name, cells) {
  const isNumeric = cells.every((cell) => isEmpty(cell) || NUMBER.test(cell));
  return { name, cells, numbers: isNumeric ? cells.map(toNumber) : null };
}

/**
 * Compares two rows by a column. Empty cells come last in both directions.
 * @type {(column: Column, direction: number) => (a: number, b: number) => number}
 */
function orderBy({ cells, numbers }, direction) {
  return (a, b) => {
    const [noA, noB] = [isEmpty(cells[a]), isEmpty(cells[b])];
    if (noA || noB) return Number(noA) - Number(noB);
    return direction * (numbers ? numbers[a] - numbers[b] : WORD_ORDER.compare(cells[a], cells[b]));
  };
}

/**
 * The filter that the reader typed for a column, or null if it cannot be understood.
 * A row must pass all the terms between spaces, in one of the alternatives between commas.
 * @type {(column: Column, text: string) => ?Filter}
 */
function parseFilter(column, text) {
  const tight = text.toLowerCase().replace(/([<>=!])\s+/g, "$1").replace(/\s*(:|\.\.)\s*/g, "$1");
  const alternatives = tight.split(",").filter((one) => one.trim())
    .map((one) => one.trim().split(/\s+/).map((term) => parseTerm(column, term)));
  if (!alternatives.length || alternatives.flat().includes(null)) return null;
  return (row) => alternatives.some((terms) => terms.every((term) => term?.(row)));
}

/** @type {(column: Column, term: string) => ?Filter} */
function parseTerm(column, term) {
  const { cells, numbers } = column;
  if (term.startsWith("!")) {
    const opposite = parseTerm(column, term.slice(1));
    return opposite && ((row) => !opposite(row));
  }
  if (term === "") return null;
  if (/^=?(-|none)$/.test(term)) return (row) => isEmpty(cells[row]);
  if (numbers) {
    const test = parseComparison(term);
    return test && ((row) => test(numbers[row]));
  }
  if (/^[<>]/.test(term)) return null;
  if (term.startsWith("=")) return (row) => cells[row].toLowerCase() === term.slice(1);
  return (row) => !isEmpty(cells[row]) && cells[row].toLowerCase().includes(term);
}

/** @type {(term: string) => ?((x: number) => boolean)} */
function parseComparison(term) {
  const ends = term.split(/:|\.\./);
  if (ends.length === 2) {
    const low = ends[0] ? toNumber(ends[0]) : -Infinity;
    const high = ends[1] ? toNumber(ends[1]) : Infinity;
    return low <= high ? (x) => low <= x && x <= high : null;
  }
  const text = term.replace(/^([<>]=?|=)/, "");
  const digits = NUMBER.exec(text);
  if (!digits) return null;
  const value = parseFloat(text);
  switch (term.slice(0, -text.length)) {
    case "<": return (x) => x < value;
    case "<=": return (x) => x <= value;
    case ">": return (x) => x > value;
    case ">=": return (x) => x >= value;
    case "=": return (x) => x === value;
  }
  // A bare number finds what gives those digits when it is rounded or cut off, so that both 0.714 and
  // 0.715 find 0.71452. The small allowance is for the rounding of binary fractions.
  const unit = 10 ** (Number(digits[3] ?? 0) - (digits[1] ?? digits[2]).length);
  return (x) => {
    const beyond = (text.startsWith("-") ? value - x : x - value) / unit + 1e-6;
    return beyond >= -0.5 && beyond < 1;
  };
}

