// @ts-check
// Sorting and filtering of tables, and opening what a link or the printer needs.
"use strict";

/**
 * @param {HTMLTableCellElement} a
 * @param {HTMLTableCellElement} b
 * @returns {number}
 */
function compareCells(a, b) {
  if (a.dataset.value !== undefined) return Number(a.dataset.value) - Number(b.dataset.value);
  return (a.textContent ?? "").localeCompare(b.textContent ?? "", "en", { numeric: true });
}

/**
 * Numbers go largest first and text from A, until the same heading is chosen again.
 * @param {HTMLTableElement} table
 * @param {HTMLTableCellElement} heading
 */
function sortBy(table, heading) {
  const order = heading.getAttribute("aria-sort");
  const descending = order ? order === "ascending" : heading.classList.contains("number");
  for (const other of table.querySelectorAll("th")) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const column = heading.cellIndex;
  const rows = Array.from(table.tBodies[0].rows);
  rows.sort((a, b) => (descending ? -1 : 1) * compareCells(a.cells[column], b.cells[column]));
  table.tBodies[0].append(...rows);
}

/**
 * Shows the rows that hold every word of `query`, and says how many they are.
 * @param {HTMLTableElement} table
 * @param {string} query
 * @returns {string}
 */
function filterRows(table, query) {
  const words = query.toLowerCase().split(/\s+/);
  const rows = Array.from(table.tBodies[0].rows);
  for (const row of rows) {
    const text = Array.from(row.cells, (cell) => cell.textContent).join(" ").toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
  return query === "" ? "" : `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
}

for (const table of document.querySelectorAll("table")) {
  for (const heading of table.querySelectorAll("th")) {
    heading.addEventListener("click", () => sortBy(table, heading));
  }
  const filter = table.closest(".table")?.querySelector("input");
  const status = table.closest(".table")?.querySelector("output");
  if (filter && status) {
    filter.addEventListener("input", () => (status.textContent = filterRows(table, filter.value)));
  }
}

for (const link of document.querySelectorAll("a")) {
  link.addEventListener("click", () => document.querySelector(`details${link.hash}`)?.setAttribute("open", ""));
}

addEventListener("beforeprint", () => {
  const closed = Array.from(document.querySelectorAll("details")).filter((details) => !details.open);
  for (const details of closed) details.open = true;
  addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)), { once: true });
});
