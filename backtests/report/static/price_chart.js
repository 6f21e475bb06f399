// The price, with the trades on it. One of them may be chosen, from the list or with the buttons.
function priceChart(tickers) {
  const holder = holderOf("price");
  const SELL = "#d55e00";
  const tip = element("div", { className: "tip", hidden: true });
  const [name, story] = [element("p", { className: "printed" }), element("p", { className: "chosen", ariaLive: "polite", hidden: true })];
  const list = element("select", { ariaLabel: "Ticker", hidden: tickers.length === 1 });
  list.append(...tickers.map(({ ticker }) => element("option", { textContent: ticker })));
  for (const one of tickers) {
    one.trades = one.trades.map(([entry, exit, entryPrice, exitPrice, result, side, reason, why]) => ({ entry, exit, entryPrice, exitPrice, result, side, reason, why }));
  }
  const shown = () => tickers[list.selectedIndex];
  const inView = ({ min, max }) => shown().trades.filter(({ entry, exit }) => exit >= min && entry <= max);
  let chosen = null;

  const shade = (chart) =>
    paint(chart, ({ ctx, x, width, height }) => {
      for (const side of ["long", "short"]) {
        ctx.beginPath();
        for (const trade of inView(chart.scales.x).filter((one) => one.side === side)) {
          const [left, right] = [Math.max(0, x(trade.entry)), Math.min(width, x(trade.exit))];
          ctx.rect(left, 0, Math.max(0.5, right - left), height);
        }
        ctx.fillStyle = side === "long" ? `${accent()}1c` : `${SELL}20`;
        ctx.fill();
      }
    });

  const mark = (chart) =>
    paint(chart, ({ ctx, x, y, width, height }) => {
      const visible = inView(chart.scales.x);
      const size = visible.length > width / 4 ? 2.5 : visible.length > width / 14 ? 4 : 6;
      const buying = accent();
      Object.assign(ctx, { strokeStyle: paper(), lineWidth: size / 6 });
      const arrow = (time, level, buys) => {
        const tail = y(level) + (buys ? 1.8 : -1.8) * size;
        ctx.beginPath();
        ctx.moveTo(x(time), y(level));
        ctx.lineTo(x(time) - size, tail);
        ctx.lineTo(x(time) + size, tail);
        ctx.closePath();
        ctx.fillStyle = buys ? buying : SELL;
        ctx.fill();
        if (size > 3) ctx.stroke();
      };
      for (const trade of visible) {
        arrow(trade.entry, trade.entryPrice, trade.side === "long");
        if (trade.reason !== "open") arrow(trade.exit, trade.exitPrice, trade.side !== "long");
      }
      if (!visible.includes(chosen)) return;
      Object.assign(ctx, { strokeStyle: "#cc79a7", lineWidth: 3 });
      ctx.strokeRect(x(chosen.entry) - 2, 0, x(chosen.exit) - x(chosen.entry) + 4, height);
    });

  const inWords = (trade) =>
    [
      `${trade.side === "long" ? "Long" : "Short"}: ${gain(2)(trade.result)} after costs`,
      `In ${stamp(trade.entry)} at ${price(trade.entryPrice)}${trade.why && `: ${trade.why}`}`,
      `${trade.reason === "open" ? "Still open" : `Out (${trade.reason})`} ${stamp(trade.exit)} at ${price(trade.exitPrice)}`,
    ].join("\n");

  function describe(chart) {
    const { left } = chart.cursor;
    const away = ({ entry, exit }) => Math.max(chart.valToPos(entry, "x") - left, left - chart.valToPos(exit, "x"), 0);
    const near = left < 0 ? [] : inView(chart.scales.x).filter((trade) => away(trade) < 5);
    const [trade] = near.sort((a, b) => away(a) - away(b));
    tip.hidden = !trade;
    if (!trade) return;
    tip.textContent = inWords(trade);
    const beside = left > chart.over.clientWidth / 2 ? left - tip.offsetWidth - 12 : left + 12;
    tip.style.left = `${Math.max(-40, Math.min(beside, chart.over.clientWidth - tip.offsetWidth))}px`;
  }

  // Fills are at the open, which may lie beyond every close in view.
  function priceRange(chart, low, high) {
    const { min, max } = chart.series[0]; // the x scale still has its former range
    const levels = inView({ min, max }).flatMap((t) => [t.entry >= min ? t.entryPrice : low, t.exit <= max ? t.exitPrice : low]);
    const [least, most] = [Math.min(low ?? 1, ...levels), Math.max(high ?? 1, ...levels)];
    const room = (most / least) ** 0.06 * 1.001;
    const [bottom, top] = toggle.isOn() ? [least / room, most * room] : uPlot.rangeNum(least, most, 0.08, true);
    return [Math.max(0, bottom), top];
  }

  function build() {
    const { ticker, time, close } = shown();
    const options = {
      scales: { y: { distr: toggle.isOn() ? 3 : 1, range: priceRange } },
      axes: [timeAxis(time), scaledAxis(toggle.isOn())],
      series: [timeSeries(), line("Close", ink, price, { width: 1 })],
      hooks: { drawAxes: [shade], draw: [mark], setCursor: [describe] },
    };
    draw(holder, 380, options, [time, close]).over.append(tip);
    name.textContent = ticker;
  }

  function choose(trade, [start, end] = [trade.entry, trade.exit]) {
    chosen = trade;
    story.hidden = !trade;
    story.textContent = trade ? inWords(trade) : "";
    const { time } = shown();
    const margin = Math.max(end - start, (20 * (time.at(-1) - time[0])) / time.length);
    holder.chart.setScale("x", { min: Math.max(time[0], start - margin), max: Math.min(time.at(-1), end + margin) });
  }

  const toggle = logToggle([shown().close], build);
  const steps = [["Previous trade", -1], ["Next trade", 1]].map(([textContent, step]) => {
    const onclick = () => {
      const { trades } = shown();
      const next = trades.at(trades.includes(chosen) ? (trades.indexOf(chosen) + step) % trades.length : Math.min(step, 0));
      if (next) choose(next);
    };
    return element("button", { textContent, onclick });
  });
  holder.append(name);
  build();
  const controls = zoomControls(holder);
  controls.prepend(list);
  controls.append(toggle, ...(tickers.some(({ trades }) => trades.length) ? steps : []));
  const key = element("p", { className: "key" });
  const sign = (textContent, style) => element("span", { textContent, style });
  key.append(sign("\u25b2", "color:var(--accent)"), " buy  ", sign("\u25bc", `color:${SELL}`), " sell");
  if (tickers.some(({ trades }) => trades.some(({ side }) => side === "short"))) {
    key.append("  ", sign("\u25a0", "color:var(--accent);opacity:0.35"), " long  ", sign("\u25a0", `color:${SELL}55`), " short");
  }
  if (tickers.some(({ thinned }) => thinned)) key.append("   The line is thinned to the highest and lowest close of each stretch.");
  holder.append(key, story);

  list.onchange = () => {
    [chosen, story.hidden] = [null, true];
    toggle.suit([shown().close]);
    build();
  };

  function showRow(row) {
    const [ticker, ...dates] = [...(row?.cells ?? [])].slice(0, 3).map((cell) => cell.textContent);
    if (!row || !getSelection().isCollapsed) return;
    document.querySelector("#trades [aria-current]")?.removeAttribute("aria-current");
    row.ariaCurrent = "true";
    const position = tickers.findIndex((one) => one.ticker === ticker);
    if (position < 0) return;
    list.selectedIndex = position;
    list.onchange();
    const span = dates.map((text) => Date.parse(text.includes(" ") ? `${text.replace(" ", "T")}Z` : text) / 1000);
    choose(shown().trades.find(({ entry, exit }) => entry === span[0] && exit === span[1]) ?? null, span);
    holder.focus({ preventScroll: true });
    document.getElementById("price").scrollIntoView();
  }
  const rows = document.querySelector("#trades tbody");
  rows?.addEventListener("click", ({ target }) => showRow(target.closest("tr")));
  rows?.addEventListener("keydown", ({ key, target }) => key === "Enter" && showRow(target.closest("tr")));
}
