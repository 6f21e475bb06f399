// The menu, and tables that sort, filter and page. Without scripts, tables show every row.
(() => {
  "use strict";

  const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

  function buildMenu() {
    const menu = document.querySelector("nav");
    const sections = [...document.querySelectorAll("[data-menu]")];
    menu.append(...sections.map((s) => element("a", { href: `#${s.id}`, textContent: s.dataset.menu })));
    menu.hidden = sections.length < 4;
  }

  const collator = new Intl.Collator("en", { numeric: true });

  // Cells without a value come last, whichever way a column of numbers is sorted.
  function sorted(rows, column, numeric, direction) {
    const keyOf = (cell) => (numeric ? parseFloat(cell.dataset.v?.replace("inf", "Infinity")) : cell.textContent);
    const compare = numeric
      ? (a, b) => Number.isNaN(a) - Number.isNaN(b) || direction * (a - b) || 0
      : (a, b) => direction * collator.compare(a, b);
    return rows
      .map((row) => [keyOf(row.cells[column]), row])
      .sort((a, b) => compare(a[0], b[0]))
      .map(([, row]) => row);
  }

  function enhance(holder) {
    const table = holder.querySelector("table");
    const body = table.tBodies[0];
    const headings = [...table.tHead.rows[0].cells];
    let rows = [...body.rows];
    let pageSize = Number(holder.dataset.pageSize);
    let page = 0;
    const [entry, exit] = ["entry date", "exit date"].map((name) => headings.findIndex((one) => one.textContent === name));
    const spans = entry >= 0 && exit >= 0;
    if (spans) rows.forEach((row) => (row.tabIndex = 0));

    const filter = element("input", { type: "search", placeholder: spans ? "Filter, or a date" : "Filter", ariaLabel: "Filter the rows" });
    const status = element("output");
    const [previous, next, all] = ["Previous", "Next", "Show all"].map((textContent) => element("button", { textContent }));

    function show(wantedPage) {
      page = wantedPage;
      const wanted = filter.value.trim().toLowerCase();
      const isDate = spans && /^\d{4}-\d\d(-\d\d( [\d:]{2,8})?)?$/.test(wanted);
      const start = (row, column) => row.cells[column].textContent.slice(0, wanted.length);
      const matching = rows.filter((row) =>
        isDate
          ? start(row, entry) <= wanted && wanted <= start(row, exit)
          : !wanted || [...row.cells].some((cell) => cell.textContent.toLowerCase().includes(wanted)),
      );
      const first = page * pageSize;
      const shown = matching.slice(first, first + pageSize);
      body.replaceChildren(...shown);
      const count = (number) => number.toLocaleString("en");
      status.value = shown.length
        ? `${count(first + 1)} to ${count(first + shown.length)} of ${count(matching.length)}`
        : "No row matches";
      previous.disabled = page === 0;
      next.disabled = first + pageSize >= matching.length;
    }

    if (rows.length > (spans ? 1 : pageSize)) {
      const controls = element("div", { className: "controls" });
      controls.append(filter, status, previous, next, all);
      holder.append(controls);
      filter.oninput = () => show(0);
      previous.onclick = () => show(page - 1);
      next.onclick = () => show(page + 1);
      all.onclick = () => {
        pageSize = rows.length;
        previous.hidden = next.hidden = all.hidden = true;
        show(0);
      };
      addEventListener("beforeprint", () => body.replaceChildren(...rows));
      addEventListener("afterprint", () => show(page));
      show(0);
    }

    if (!("sortable" in holder.dataset)) return;
    headings.forEach((heading, column) => {
      const button = element("button", { textContent: heading.textContent });
      heading.replaceChildren(button);
      button.onclick = () => {
        const numeric = heading.classList.contains("n");
        const ascending = heading.ariaSort ? heading.ariaSort === "descending" : !numeric;
        headings.forEach((other) => other.removeAttribute("aria-sort"));
        heading.ariaSort = ascending ? "ascending" : "descending";
        rows = sorted(rows, column, numeric, ascending ? 1 : -1);
        show(0);
      };
    });
  }

  // A box that hides part of its width says so.
  function signOverflow(box) {
    const hint = element("p", { className: "more", textContent: "Scroll sideways for more \u2192", hidden: true });
    if (!box.matches("nav")) box.before(hint);
    const check = () => {
      const hidden = box.scrollWidth - box.clientWidth;
      box.classList.toggle("cut-right", hidden - box.scrollLeft > 2);
      hint.hidden = hidden <= 2;
    };
    const watcher = new ResizeObserver(() => requestAnimationFrame(check));
    [box, ...box.children].forEach((part) => watcher.observe(part));
    box.onscroll = check;
    check();
  }

  let unfolded = [];
  addEventListener("beforeprint", () => {
    document.documentElement.classList.add("printing");
    unfolded = [...document.querySelectorAll("details:not([open])")];
    unfolded.forEach((one) => (one.open = true));
  });
  addEventListener("afterprint", () => {
    document.documentElement.classList.remove("printing");
    unfolded.forEach((one) => (one.open = false));
  });

  buildMenu();
  document.querySelectorAll(".table").forEach(enhance);
  document.querySelectorAll("nav, .scroll").forEach(signOverflow);
})();
