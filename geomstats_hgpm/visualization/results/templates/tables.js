// Tables hold all their rows, and show a few at a time.
const natural = new Intl.Collator(undefined, { numeric: true });
const cellText = (value) =>
  typeof value === "number" ? amount(value, Math.abs(value) < 1000 ? 4 : 6) : (value ?? "");

function compareCells(one, other) {
  if (typeof one === "number" && typeof other === "number") return one - other;
  return natural.compare(one, other);
}

function download(name, titles, rows) {
  // The apostrophe keeps a spreadsheet from reading text as a formula.
  const field = (value) => typeof value !== "string" ? (value ?? "")
    : `"${value.replace(/^(?=\s*[=+\-@])(?![+-][\d.]+$)/, "'").replaceAll('"', '""')}"`;
  const text = [titles, ...rows].map((row) => row.map(field).join(",") + "\n").join("");
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  element("a", { href, download: `${name.split("/").pop()}.csv` }).click();
}

function startTable(figure, { titles, columns }, perPage, showSubject) {
  const within = (selector) => figure.querySelector(selector);
  const all = range(columns[0]?.length ?? 0);
  const rowAt = (row) => columns.map((column) => column[row]);
  const isOfVisits = figure.dataset.table === "tables/visits";
  let [order, kept, first, texts] = [all, all, 0, null];

  function cell(value, place, row) {
    const className = typeof value === "string" ? "text" : "";
    if (titles[place] !== "subject" || !showSubject) return element("td", { className }, cellText(value));
    const onclick = () => showSubject(value, isOfVisits ? row : undefined);
    return element("td", { className }, element("a", { href: "#look-up", onclick }, value));
  }

  function draw() {
    const shown = kept.slice(first, first + perPage);
    within("tbody").replaceChildren(...shown.map((row) =>
      element("tr", {}, ...rowAt(row).map((value, place) => cell(value, place, row)))));
    within(".count").textContent = shown.length === all.length ? ""
      : kept.length ? `Rows ${first + 1} to ${first + shown.length} of ${kept.length}` : "No row matches";
    if (within(".later")) {
      within(".earlier").disabled = first === 0;
      within(".later").disabled = first + perPage >= kept.length;
    }
  }

  function filter() {
    const words = (within("input")?.value ?? "").toLowerCase().split(/\s+/).filter(Boolean);
    if (words.length) texts ??= all.map((row) => rowAt(row).map(cellText).join(" ").toLowerCase());
    kept = order.filter((row) => words.every((word) => texts[row].includes(word)));
    first = 0;
    draw();
  }

  const headings = [...figure.querySelectorAll("th")];
  headings.forEach((heading, place) => {
    const onclick = () => {
      const sign = heading.ariaSort === "ascending" ? -1 : 1;
      const column = columns[place];
      for (const each of headings) each.ariaSort = null;
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      const known = all.filter((row) => column[row] !== null);
      known.sort((one, other) => sign * compareCells(column[one], column[other]));
      order = known.concat(all.filter((row) => column[row] === null));
      filter();
    };
    heading.replaceChildren(element("button", { type: "button", onclick }, heading.textContent));
  });
  within("input")?.addEventListener("input", filter);
  for (const [selector, step] of [[".earlier", -perPage], [".later", perPage]]) {
    within(selector)?.addEventListener("click", () => { first += step; draw(); });
  }
  within(".download").addEventListener("click", () => download(figure.dataset.table, titles, all.map(rowAt)));
  draw();
}
