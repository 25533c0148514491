// Keeps the reader's labels in the browser, and exports them.

// Each label is an item of its own, so that two open tabs cannot overwrite each other's labels.
const LABEL_PREFIX = "pulsefold-label:";

/**
 * The stored label of each key, or null if the browser refuses its storage.
 * @type {(keys: string[]) => ?(?string)[]}
 */
function loadLabels(keys) {
  try {
    const stored = new Set(Object.keys(localStorage));
    return keys.map((key) => (stored.has(LABEL_PREFIX + key) ? localStorage.getItem(LABEL_PREFIX + key) : null));
  } catch {
    return null;
  }
}

/**
 * Stores a label, or removes it if it is empty. Returns whether that worked.
 * @type {(key: string, label: string) => boolean}
 */
function saveLabel(key, label) {
  try {
    if (label) localStorage.setItem(LABEL_PREFIX + key, label);
    else localStorage.removeItem(LABEL_PREFIX + key);
    return true;
  } catch {
    return false;
  }
}

/**
 * A cell of a CSV file. As in pulsefold's own files, an apostrophe keeps text from being a formula,
 * also after a comma or a semicolon, where some spreadsheets start a new cell in spite of the quotes.
 * @type {(text: string) => string}
 */
function csvCell(text) {
  if (NUMBER.test(text)) return text;
  const safe = text.replace(/\p{Cc}/gu, " ").replace(/((?:^|[;,])[\s"]*)([=+\-@＝＋－＠])/g, "$1'$2");
  return /[",]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

/** @type {(fileName: string, lines: string[][]) => void} */
function downloadCsv(fileName, lines) {
  const text = lines.map((cells) => cells.map(csvCell).join(",") + "\n").join("");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/csv;charset=utf-8" }));
  link.download = fileName;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

