// Sorts, filters and folds tables. What was chosen is kept in the address, so that a view can be sent.
"use strict";

const MORE_ROWS = 100;
const byText = new Intl.Collator("en", { numeric: true }).compare;

function chosen() {
  return new URLSearchParams(location.search);
}

function remember(name, value) {
  const choices = chosen();
  if (value) choices.set(name, value);
  else choices.delete(name);
  const address = new URL(location.href);
  address.search = choices;
  history.replaceState(null, "", address);
}

function sorted(rows, column, descending) {
  const keyed = rows.map((row) => {
    const cell = row.cells[column];
    return { row, key: "value" in cell.dataset ? Number(cell.dataset.value) : cell.textContent.trim() };
  });
  const compare = (a, b) => (typeof a.key === "number" ? a.key - b.key : byText(a.key, b.key));
  return keyed.sort((a, b) => (descending ? compare(b, a) : compare(a, b))).map((each) => each.row);
}

function enhance(section) {
  const sortName = `${section.dataset.table}.sort`;
  const filterName = `${section.dataset.table}.filter`;
  const body = section.querySelector("tbody");
  const headings = [...section.querySelectorAll("thead th")];
  const filter = section.querySelector("input");
  const [count, more] = section.querySelector(".table-foot").children;
  const rest = section.querySelector("script[data-rows]");
  let rows = [...body.rows];
  const total = rows.length + Number(rest?.dataset.rows ?? 0);
  let shown = Number(section.dataset.shown);
  // A column is counted from 1, and is negative when the largest comes first.
  let order = Number(chosen().get(sortName)) || 0;

  function buildAllRows() {
    if (rows.length === total) return;
    body.insertAdjacentHTML("beforeend", rest.textContent);
    rows = [...body.rows];
  }

  function arrange() {
    const column = Math.abs(order) - 1;
    headings.forEach((heading, index) => {
      if (index === column) heading.setAttribute("aria-sort", order < 0 ? "descending" : "ascending");
      else heading.removeAttribute("aria-sort");
    });
    if (!headings[column]) return;
    buildAllRows();
    body.replaceChildren(...sorted(rows, column, order < 0));
  }

  function show() {
    const words = (filter?.value ?? "").toLowerCase().split(/\s+/).filter(Boolean);
    if (words.length || shown > rows.length) buildAllRows();
    let matching = 0;
    for (const row of [...body.rows]) {
      const matches = words.every((word) => row.textContent.toLowerCase().includes(word));
      matching += matches;
      row.hidden = !matches || matching > shown;
    }
    matching += total - rows.length;
    more.hidden = matching <= shown;
    if (words.length && !matching) count.textContent = "Nothing matches. Clear the filter to see every row.";
    else if (words.length || matching > shown) count.textContent = `${Math.min(shown, matching)} of ${total} rows.`;
    else count.textContent = "";
  }

  headings.forEach((heading, index) => {
    heading.querySelector("button").addEventListener("click", () => {
      const largestFirst = rows.length > 0 && "value" in rows[0].cells[index].dataset;
      order = Math.abs(order) === index + 1 ? -order : (index + 1) * (largestFirst ? -1 : 1);
      remember(sortName, order);
      arrange();
      show();
    });
  });
  if (filter) {
    filter.value = chosen().get(filterName) ?? "";
    filter.addEventListener("input", () => {
      remember(filterName, filter.value);
      show();
    });
  }
  more.addEventListener("click", () => {
    shown += Math.max(MORE_ROWS, shown);
    show();
  });
  arrange();
  show();
}

document.querySelectorAll("[data-table]").forEach(enhance);
