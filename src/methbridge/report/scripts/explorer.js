// Joins the tables of markers and regions, the plots and the locus.

const NEAR = 1000;

function rounded(value, digits = 3) {
  const size = Math.abs(value);
  if (size === 0 || size >= 10 ** digits && size < 1e6) return whole(Math.round(value));
  return size < 1e-3 || size >= 1e6 ? value.toExponential(digits - 1) : value.toPrecision(digits);
}

// How each kind of column shows its fields.
const FORMATS = {
  name: String,
  text: String,
  genes: (genes) => genes.replaceAll(";", "; "),
  yes: (value) => (value ? "yes" : "no"),
  direction: (value) => (value > 0 ? "higher" : "lower") + data.where,
  position: (chrom, start, end) => `${chrom}:${whole(start)}${end ? `–${whole(end)}` : ""}`,
  count: whole,
  number: (value) => rounded(value),
  signed: (value) => (value > 0 ? "+" : "") + rounded(value),
  interval: (low, high) => `${rounded(low)} to ${rounded(high)}`,
  log10: (value) => (value > -300 ? rounded(10 ** value, 2) : "<1e-300"),
};
const NUMBERS = ["count", "number", "signed", "interval", "log10"];

function tableColumn({ title, kind, fields: names }, fields) {
  const values = (row) => names.map((name) => fields[name][row]), isNumber = NUMBERS.includes(kind);
  const isKnown = (row) => !values(row).some(isMissing) && (kind !== "position" || fields.start[row] > 0);
  const text = (row) => (isKnown(row) ? FORMATS[kind](...values(row)) : "–");
  const style = isNumber ? "number" : kind === "position" ? "whole" : "clipped";
  const colour = (row) => (["signed", "direction"].includes(kind) && isKnown(row) ? (values(row)[0] > 0 ? " up" : " down") : "");
  return {
    title, kind, isNumber, text, isKnown,
    key: (row) => (!isKnown(row) ? null : kind === "position" ? values(row).join(" ") : values(row)[0]),
    cell: (row) => element("td", { className: style + colour(row), title: style === "clipped" ? text(row) : "" }, text(row)),
  };
}

/** The table's columns as plain values, under the names that the result folder's files give them. */
function exportedColumns(columns, fields, isSites) {
  const renamed = { name: isSites ? "site" : "region", start: isSites ? "pos" : "start" }, exported = new Map();
  for (const { kind, fields: names } of [{ fields: ["name"] }, ...columns]) {
    for (const name of names) {
      const values = fields[name], number = kind === "log10" ? (each) => +(10 ** each).toPrecision(4) : (each) => +each.toPrecision(6);
      const value = values instanceof Float32Array ? number : kind === "yes" ? Boolean : kind === "position" ? (each) => each || null : (each) => each;
      exported.set(renamed[name] ?? name, (row) => value(values[row]));
    }
  }
  return [...exported];
}

/**
 * A query is a position, a range, a chromosome, or names. A name that exists is not also sought as a part.
 * `file` has the rows that the page lacks, if there are any.
 */
function searchIn({ name, gene, chrom, start, end }, noun, file) {
  const bare = (text) => text?.toLowerCase().replace(/^chr/, "");
  const names = name.map((own, row) => [own, ...(gene?.[row]?.split(";") ?? [])].map((each) => each?.trim().toLowerCase() ?? ""));
  const known = new Set(names.flat()), chromosomes = new Set(chrom?.map(bare));
  const none = (what) => (file ? `No ${noun} ${what} is on this page, which holds only some. ${file} has them all.` : `The result has no ${noun} ${what}.`);

  function byPlace(query, [, chromosome, first, last]) {
    const [from, to] = first ? [+first, +(last ?? first)] : [0, Infinity];
    const reaches = (row, margin) => bare(chrom?.[row]) === bare(chromosome) && start[row] <= to + margin && (end ?? start)[row] >= from - margin;
    const remark = (rows) => {
      if (!chrom) return "This cohort has no positions. Read it with an annotation to search by them.";
      if (rows.length && reaches(rows[0], 0)) return rows.every((row) => reaches(row, 0)) ? "" : `The exact match is first. The others lie within ${whole(NEAR)} bp.`;
      return none(`at ${query}`) + (rows.length ? ` These are neighbours, within ${whole(NEAR)} bp.` : "");
    };
    return { match: (row) => reaches(row, 0) + reaches(row, last ? 0 : NEAR), remark };
  }

  function byNames(query) {
    const terms = known.has(query) ? [query] : query.split(/[\s,;]+/).filter(Boolean);
    const exact = new Set(terms.filter((term) => known.has(term))), parts = terms.filter((term) => !exact.has(term));
    const match = (row) => (names[row].some((each) => exact.has(each)) ? 2 : +names[row].some((each) => parts.some((part) => each.includes(part))));
    const remark = (rows) => parts.length && [
      none(`${gene ? "or gene " : ""}named ${parts.map((part) => `“${part}”`).join(" or ")}`),
      rows.some((row) => match(row) === 1) ? "Names that contain it are listed." : !gene && "This cohort has no genes. Read it with an annotation to search by them.",
    ].filter(Boolean).join(" ");
    return { match, remark };
  }

  return (query) => {
    const place = query.replaceAll(/[, ]/g, "").match(/^([^:]+)(?::(\d+)(?:[-–](\d+))?)?$/);
    const isPlace = place && !known.has(query) && (place[2] || (query.startsWith("chr") && chromosomes.has(bare(place[1]))));
    return isPlace ? byPlace(query, place) : byNames(query);
  };
}

function filtersOf({ selected, flag, q_value, eligible, effect, delta_beta }) {
  const box = (label, passes) => {
    const input = element("input", { type: "checkbox" });
    return { control: element("label", {}, input, ` ${label}`), test: () => input.checked && passes };
  };
  const limit = (label, passes) => {
    const input = element("input", { type: "number", min: 0, max: 1, step: "any" });
    return { control: element("label", {}, `${label} `, input), test: () => input.value !== "" && ((row) => passes(row, +input.value)) };
  };
  const signs = effect ?? delta_beta, options = [["Either direction", 0], [`Higher${data.where}`, 1], [`Lower${data.where}`, -1]];
  const menu = element("select", { ariaLabel: "Direction" }, ...options.map(([text, value]) => element("option", { value }, text)));
  return [
    signs && { control: menu, test: () => +menu.value && ((row) => signs[row] * menu.value > 0) },
    q_value && limit("q ≤", (row, most) => eligible?.[row] !== 0 && q_value[row] <= Math.fround(Math.log10(most))),
    delta_beta && limit("|Δ beta| ≥", (row, least) => Math.abs(delta_beta[row]) >= least),
    selected && box("Selected", (row) => selected[row]),
    flag && box("No caution", (row) => !flag[row]),
  ].filter(Boolean);
}

const tables = {}, panel = document.getElementById("locus");

function showLocus(kind, row) {
  const { fields, columns } = tables[kind], chart = data.loci[kind][row], host = panel.querySelector(".chart");
  const told = columns.filter((column) => ["count", "log10", "yes"].includes(column.kind) && column.isKnown(row)).map((column) => `${column.title} ${column.text(row)}`);
  const hint = element("span", { className: "hint" }, `${told.join(" · ")}. ${data.loci.remark}`);
  panel.querySelector("p").replaceChildren(element("b", {}, chart?.title ?? fields.name[row]), " ", hint);
  const message = row < data.loci[kind].length
    ? "The cohort has no values here."
    : `This page has the samples' values for the top ${whole(data.loci[kind].length)} ${kind} only. In Python, mb.pl.locus draws any site, gene or region.`;
  const hidden = { title: "", ticks: [], has_line: false };
  // A site alone needs no more width than a paper would give it.
  host.style.maxWidth = chart?.beside ? "" : "46rem";
  return drawChart(host, chart ?? { x: hidden, y: hidden, layers: [], labels: [], message, title: "", size: [8, 4] });
}

/** The locus stays in view at the foot of the window until it is closed. */
function choose(kind, row, node) {
  document.documentElement.classList.add("docked");
  node?.scrollIntoView({ block: "nearest" });
  return showLocus(kind, row);
}

const undock = () => document.documentElement.classList.remove("docked");
panel.querySelector("button").onclick = undock;
addEventListener("keydown", (event) => event.key === "Escape" && undock());

for (const [kind, noun] of [["markers", "sites"], ["regions", "regions"]]) {
  if (!data[kind]) continue;
  const { fields } = data[kind], columns = data[kind].columns.map((column) => tableColumn(column, fields));
  let search;
  tables[kind] = { fields, columns };
  makeTable(document.getElementById(kind), {
    count: fields.name.length,
    columns,
    noun,
    pageSize: 10,
    placeholder: `Search: ${[fields.gene && "gene", noun.slice(0, -1), fields.chrom && `${fields.chrom.find(Boolean)}:1000-9000`].filter(Boolean).join(", ")}`,
    search: (query) => (search ??= searchIn(fields, noun.slice(0, -1), data.elsewhere[kind]))(query),
    exported: exportedColumns(data[kind].columns, fields, kind === "markers"),
    partial: data.elsewhere[kind] && `This page and its download hold only some ${noun}, so ${data.elsewhere[kind]} may have more that match.`,
    filters: filtersOf(fields),
    onSelect: (row, node) => choose(kind, row, node),
  });
}

await showLocus("markers", 0);

// A chart counts the rows of the whole marker table, of which the page may hold only some.
const listed = new Map(Array.from(data.rows, (row, at) => [row, at])), { name, gene, rank } = data.markers.fields;

function describe(row) {
  const at = listed.get(row);
  return at === undefined ? `A site that only ${data.elsewhere.markers} lists` : plain(`${name[at]} ${gene?.[at]?.split(";")[0] ?? ""}\nrank ${whole(rank[at])}`);
}

await drawCharts(describe, (row) => listed.has(row) && choose("markers", listed.get(row)));
