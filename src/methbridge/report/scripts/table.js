// Tables that can be searched, filtered and sorted. Text reaches the page only as text nodes.

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const whole = new Intl.NumberFormat("en-US").format;
const isMissing = (value) => value === null || value === undefined || Number.isNaN(value);
const MOST_PRINTED = 1000;
const naturalOrder = new Intl.Collator("en", { numeric: true });

/** Saves text in a file that is named after what it holds and after the page. */
function download(content, name, ending) {
  const href = URL.createObjectURL(new Blob([content]));
  const stem = `${name.slice(0, 70)} ${document.title.slice(0, 50)}`.replace(/[^\p{L}\p{N}]+/gu, "_").replace(/^_|_$/g, "");
  element("a", { href, download: `${stem}.${ending}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Text that a spreadsheet would run gets a leading apostrophe, as in the result folder's files. */
function csvCell(value) {
  if (isMissing(value) || typeof value !== "string") return isMissing(value) ? "" : value;
  const text = /^'*[=+\-@\t\r]/.test(value) && !/^[+-]?[\d.]+(e[+-]?\d+)?%?$/.test(value) ? `'${value}` : value;
  return /[",\n\r]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/**
 * Fill `host` with a table of `count` rows, of which one page is shown at a time.
 *
 * A column has a `title`, `isNumber`, `key(row)` to sort by and `cell(row)`, which returns a td.
 * `search(query)` returns each row's `match`, which is 2 if exact and 0 if none, and a `remark(rows)` on the matches.
 * `partial` is said of any search or filter, if the page lacks some rows.
 * A filter has a `control`, and `test()` returns a test of a row. `exported` has a CSV file's columns, as functions of a row.
 */
function makeTable(host, { count, columns, pageSize, search, placeholder, filters = [], onSelect, noun, exported, partial }) {
  const all = Array.from({ length: count }, (_, row) => row);
  let ordered = all, found = all, first = 0, current = null;
  const input = element("input", { type: "search", placeholder, ariaLabel: placeholder });
  const body = element("tbody"), status = element("span", { role: "status" }), remark = element("p", { className: "remark", role: "status" });
  const [previous, next] = [["Previous", -pageSize], ["Next", pageSize]].map(([text, step]) =>
    element("button", { type: "button", onclick: () => show(first + step) }, text));
  const headings = columns.map((column, at) =>
    element("th", { className: column.isNumber ? "number" : "" },
      element("button", { type: "button", onclick: () => sort(at) }, column.title)));

  function sort(at) {
    const sign = headings[at].ariaSort === "ascending" ? -1 : 1, keys = all.map(columns[at].key);
    headings.forEach((each) => (each.ariaSort = null));
    headings[at].ariaSort = sign > 0 ? "ascending" : "descending";
    ordered = [...all].sort((one, other) => {
      const a = keys[one], b = keys[other];
      if (isMissing(a) || isMissing(b)) return isMissing(a) - isMissing(b);
      return sign * (typeof a === "number" ? a - b : naturalOrder.compare(a, b));
    });
    filter();
  }

  function filter() {
    const query = input.value.trim().toLowerCase();
    const sought = query && search(query), tests = filters.map((each) => each.test()).filter(Boolean);
    const matches = sought ? [2, 1].flatMap((level) => ordered.filter((row) => sought.match(row) === level)) : ordered;
    found = matches.filter((row) => tests.every((test) => test(row)));
    const hidden = sought && matches.length - found.length, isCut = found.length && (sought || tests.length);
    remark.textContent = [sought.remark?.(matches), hidden && `The filters hide ${whole(hidden)} of the matches.`, isCut && partial].filter(Boolean).join(" ");
    show(0);
  }

  function line(row) {
    const node = element("tr", {}, ...columns.map((column) => column.cell(row)));
    if (!onSelect) return node;
    const choose = () => {
      for (const each of body.children) each.ariaCurrent = null;
      [current, node.ariaCurrent] = [row, "true"];
      onSelect(row, node);
    };
    return Object.assign(node, {
      tabIndex: 0,
      ariaCurrent: row === current ? "true" : null,
      onclick: choose,
      onkeydown: (event) => event.key === "Enter" && choose(),
    });
  }

  function show(start, size = pageSize) {
    first = start;
    const page = found.slice(first, first + size), last = first + page.length;
    body.replaceChildren();
    for (const row of page) body.append(line(row));
    status.textContent = page.length
      ? `${whole(first + 1)} to ${whole(last)} of ${whole(found.length)} ${noun}`
      : `None of the ${whole(count)} ${noun} on this page matches.`;
    [previous.disabled, next.disabled] = [first === 0, last >= found.length];
  }

  function saveRows() {
    const lines = [exported.map(([name]) => name), ...found.map((row) => exported.map(([, value]) => value(row)))];
    download(`\ufeff${lines.map((cells) => cells.map(csvCell).join(",")).join("\r\n")}\r\n`, `${host.id} ${input.value}`, "csv");
  }

  function printAlone() {
    (host.closest("body > *") ?? host).classList.add("printed");
    document.querySelector("h1").classList.add("printed");
    document.body.classList.add("alone");
    print();
  }

  // On paper nobody can turn to the next rows. Only a very long table that was not asked for stays one page.
  addEventListener("beforeprint", () => {
    if (host.closest(".printed") || found.length < count || count <= MOST_PRINTED) show(0, Infinity);
  });
  addEventListener("afterprint", () => {
    for (const each of document.querySelectorAll(".printed, .alone")) each.classList.remove("printed", "alone");
    show(0);
  });

  const controls = element("div", { className: "controls", oninput: filter }, input, ...filters.map((each) => each.control));
  const table = element("div", { className: "scroll" }, element("table", {}, element("thead", {}, element("tr", {}, ...headings)), body));
  const outputs = [["Download CSV", saveRows], ["Print", printAlone]].map(([text, onclick]) => element("button", { type: "button", onclick }, text));
  const pager = element("div", { className: "pager" }, status, previous, next, ...outputs);
  host.replaceChildren(...(onSelect || count > 10 ? [controls, remark, table, pager] : [table]));
  show(0);
}

// The tables that the page has written out in full.
for (const table of document.querySelectorAll("table.sortable")) {
  const [heading, ...rows] = table.rows, host = element("div", { id: table.id });
  for (const each of table.querySelectorAll("br")) each.before(" ");
  const text = (row, at) => rows[row].cells[at]?.textContent.trim() ?? null;
  const columns = [...heading.cells].map((cell, at) => {
    const isNumber = cell.classList.contains("number");
    return {
      title: cell.textContent,
      isNumber,
      key: (row) => (isNumber ? parseFloat(text(row, at)?.replaceAll(/[,<]/g, "")) : text(row, at)),
      cell: (row) => rows[row].cells[at]?.cloneNode(true) ?? "",
    };
  });
  const cells = (row) => columns.map((_, at) => text(row, at)?.toLowerCase() ?? "");
  const search = (query) => ({ match: (row) => cells(row).includes(query) + cells(row).some((each) => each.includes(query)) });
  // A cell's second line, such as an interval, gets a column of its own.
  const exported = columns.flatMap(({ title, isNumber }, at) => {
    const detail = (row) => rows[row].cells[at]?.querySelector("br + .hint")?.textContent.trim() ?? "";
    const main = (row) => text(row, at)?.slice(0, -detail(row).length || undefined).trim().replace(isNumber ? /^–$|,(?=\d)/g : /^–$/, "");
    return [[title, main], ...(rows.some((_, row) => detail(row)) ? [[`${title} (${isNumber ? "interval" : "detail"})`, detail]] : [])];
  });
  table.parentElement.replaceWith(host);
  makeTable(host, { count: rows.length, columns, pageSize: 25, search, placeholder: "Search", noun: "rows", exported });
}
