const alphabet = new Intl.Collator("en", { numeric: true });

function sortKey(cell) {
  const order = cell.dataset.order;
  if (order === undefined) return cell.textContent;
  return order === "inf" ? Infinity : Number(order);
}

function compare(a, b) {
  const numbers = typeof a === "number" && typeof b === "number";
  return numbers ? (a > b) - (a < b) : alphabet.compare(a, b);
}

function sortBy(heading) {
  const table = heading.closest("table");
  const direction = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.children) other.ariaSort = null;
  heading.ariaSort = direction > 0 ? "ascending" : "descending";
  const rows = [...table.tBodies].map((row) => [sortKey(row.rows[0].cells[heading.cellIndex]), row]);
  rows.sort((a, b) => direction * compare(a[0], b[0]));
  // Moving thousands of rows one by one is slow while they are still in the page.
  table.replaceChildren(table.tHead);
  for (const [, row] of rows) table.append(row);
}

function toggleDetails(button) {
  const details = button.closest("tr").nextElementSibling;
  details.hidden = !details.hidden;
  button.ariaExpanded = String(!details.hidden);
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button?.closest("th")) sortBy(button.closest("th"));
  else if (button) toggleDetails(button);
});
