// The run page's charts. They draw the numbers that they are given.
const data = JSON.parse(document.getElementById("chart-data").textContent);
const { colours } = data;
for (const series of [data.equity, data.equity.band, ...data.prices]) {
  if (series) series.time = unpacked(series.time);
}
const holderOf = (name) => document.getElementById(`${name}-chart`);

// The band is known on a sample of the dates, and runs straight between them.
function between(times, known, values) {
  let next = 1;
  return times.map((time) => {
    while (next < known.length - 1 && known[next] < time) next += 1;
    const share = (time - known[next - 1]) / (known[next] - known[next - 1]);
    return values[next - 1] + share * (values[next] - values[next - 1]);
  });
}

function equityChart({ time, values, band, benchmark }) {
  const holder = holderOf("equity");
  const lines = [
    [line("Strategy", colours.strategy, money, { width: 2.2 }), values.strategy],
    [line("Buy and hold", colours.held, money), values.buy_and_hold],
  ];
  if (benchmark) lines.push([line(benchmark, colours.benchmark, money, { dash: [5, 3] }), values.benchmark]);
  const bands = [];
  if (band) {
    const [low, median, high] = ["low", "median", "high"].map((name) => between(time, band.time, band[name]));
    const about = (value) => money(Number(value.toPrecision(3)));
    const range = (chart, _, __, index) => {
      const at = index ?? chart.series[0].idxs?.[1];
      return at == null ? "" : `${about(low[at])} to ${about(high[at])}`;
    };
    bands.push({ series: [lines.length + 1, lines.length + 2], fill: `${colours.random}38` });
    lines.push(
      [line("Random purchase", "transparent", money, { class: "band", value: range }), high],
      [line("Random low", "transparent", money, { class: "unlisted" }), low],
      [line("Random median", colours.random, money, { class: "unlisted", dash: [4, 4] }), median],
    );
  }
  const columns = lines.map(([, column]) => column);
  const lowest = columns.flat().reduce((a, b) => Math.min(a, b));
  const highest = columns.flat().reduce((a, b) => Math.max(a, b));
  let logarithmic = lowest > 0 && highest / lowest > 20;

  // uPlot draws later series on top, and the strategy belongs there.
  const strategyOnTop = (chart) => {
    const { show, _paths: paths, width } = chart.series[1];
    if (!show || !paths?.stroke) return;
    chart.ctx.save();
    chart.ctx.clip(new Path2D(`M${chart.bbox.left} 0h${chart.bbox.width}v${chart.bbox.top + chart.bbox.height}h${-chart.bbox.width}z`));
    chart.ctx.setLineDash([]);
    Object.assign(chart.ctx, { strokeStyle: colours.strategy, lineWidth: width * uPlot.pxRatio });
    chart.ctx.stroke(paths.stroke);
    chart.ctx.restore();
  };

  function build() {
    holder.chart?.destroy();
    holder.replaceChildren();
    const y = logarithmic ? { distr: 3, range: (_, low, high) => [low / 1.1, high * 1.1] } : {};
    const chart = draw(
      holder,
      350,
      {
        scales: { y },
        axes: [timeAxis(time), valueAxis(numberTick, logarithmic ? { splits: roundLevels, filter: (_, ticks) => ticks } : {})],
        series: [timeSeries(), ...lines.map(([series]) => ({ ...series }))],
        bands,
        cursor: { y: false, points: { show: false } },
        hooks: { draw: [strategyOnTop] },
      },
      [time, ...columns],
    );
    const toggle = element("button", { textContent: "Log scale", ariaPressed: String(logarithmic), disabled: lowest <= 0 });
    toggle.onclick = () => {
      logarithmic = !logarithmic;
      build().focus();
    };
    zoomControls(holder, chart).append(toggle);
    return toggle;
  }
  build();
}

function drawdownChart({ time, falls }) {
  const holder = holderOf("drawdown");
  const options = {
    scales: { y: { range: (_, low) => [Math.min(low * 1.05, -0.001), 0] } },
    axes: [timeAxis(time), valueAxis(percentTick)],
    series: [
      timeSeries(),
      line("Buy and hold", colours.held, percent),
      line("Strategy", colours.strategy, percent, { width: 1.8, fill: `${colours.strategy}22` }),
    ],
  };
  zoomControls(holder, draw(holder, 240, options, [time, falls.buy_and_hold, falls.strategy]));
}

function priceChart(tickers) {
  const holder = holderOf("price");
  const SELL = "#d55e00";
  const tip = element("div", { className: "tip", hidden: true });
  const list = element("select", { ariaLabel: "Ticker", hidden: tickers.length === 1 });
  list.append(...tickers.map(({ ticker }) => element("option", { textContent: ticker })));
  const shown = () => tickers[list.selectedIndex];
  const tradesOf = ({ trades }) =>
    trades.map(([entry, exit, entryPrice, exitPrice, result, side, reason]) => ({ entry, exit, entryPrice, exitPrice, result, side, reason }));
  let trades = tradesOf(shown());
  const inView = ({ min, max }) => trades.filter(({ entry, exit }) => exit >= min && entry <= max);

  const shade = (chart) =>
    paint(chart, ({ ctx, x, width, height }) => {
      for (const side of ["long", "short"]) {
        ctx.beginPath();
        for (const trade of inView(chart.scales.x).filter((one) => one.side === side)) {
          const [left, right] = [Math.max(0, x(trade.entry)), Math.min(width, x(trade.exit))];
          ctx.rect(left, 0, Math.max(0.5, right - left), height);
        }
        ctx.fillStyle = side === "long" ? `${colours.strategy}1c` : `${SELL}20`;
        ctx.fill();
      }
    });

  const mark = (chart) =>
    paint(chart, ({ ctx, x, y, width }) => {
      const visible = inView(chart.scales.x);
      const size = visible.length > width / 4 ? 2.5 : visible.length > width / 14 ? 4 : 6;
      Object.assign(ctx, { strokeStyle: "#fff", lineWidth: size / 6 });
      const arrow = (time, level, buys) => {
        const tail = y(level) + (buys ? 1.8 : -1.8) * size;
        ctx.beginPath();
        ctx.moveTo(x(time), y(level));
        ctx.lineTo(x(time) - size, tail);
        ctx.lineTo(x(time) + size, tail);
        ctx.closePath();
        ctx.fillStyle = buys ? colours.strategy : SELL;
        ctx.fill();
        if (size > 3) ctx.stroke();
      };
      for (const trade of visible) {
        arrow(trade.entry, trade.entryPrice, trade.side === "long");
        if (trade.reason !== "open") arrow(trade.exit, trade.exitPrice, trade.side !== "long");
      }
    });

  function describe(chart) {
    const { left } = chart.cursor;
    const away = ({ entry, exit }) => Math.max(chart.valToPos(entry, "x") - left, left - chart.valToPos(exit, "x"), 0);
    const near = left < 0 ? [] : inView(chart.scales.x).filter((trade) => away(trade) < 5);
    const [trade] = near.sort((a, b) => away(a) - away(b));
    tip.hidden = !trade;
    if (!trade) return;
    tip.textContent = [
      `${trade.side === "long" ? "Long" : "Short"}: ${gain(2)(trade.result)} after costs`,
      `In ${stamp(trade.entry)} at ${price(trade.entryPrice)}`,
      `${trade.reason === "open" ? "Still open" : `Out (${trade.reason})`} ${stamp(trade.exit)} at ${price(trade.exitPrice)}`,
    ].join("\n");
    const beside = left > chart.over.clientWidth / 2 ? left - tip.offsetWidth - 12 : left + 12;
    tip.style.left = `${Math.max(-40, Math.min(beside, chart.over.clientWidth - tip.offsetWidth))}px`;
  }

  // Fills are at the open, which may lie beyond every close in view.
  function priceRange(chart, low, high) {
    const { min, max } = chart.series[0]; // the x scale still has its former range
    const levels = inView({ min, max }).flatMap((t) => [t.entry >= min ? t.entryPrice : low, t.exit <= max ? t.exitPrice : low]);
    const [bottom, top] = uPlot.rangeNum(Math.min(low ?? 1, ...levels), Math.max(high ?? 1, ...levels), 0.08, true);
    return [Math.max(0, bottom), top];
  }

  const options = {
    scales: { y: { range: priceRange } },
    axes: [timeAxis(shown().time), valueAxis(numberTick)],
    series: [timeSeries(), line("Close", "#39424e", price, { width: 1.1 })],
    hooks: { drawAxes: [shade], draw: [mark], setCursor: [describe] },
  };
  const chart = draw(holder, 380, options, [shown().time, shown().close]);
  chart.over.append(tip);
  zoomControls(holder, chart).prepend(list);
  const key = element("p", { className: "key" });
  const sign = (textContent, colour) => element("span", { textContent, style: `color:${colour}` });
  key.append(sign("\u25b2", colours.strategy), " buy  ", sign("\u25bc", SELL), " sell");
  if (tickers.some((one) => tradesOf(one).some(({ side }) => side === "short"))) {
    key.append("  ", sign("\u25a0", `${colours.strategy}55`), " long  ", sign("\u25a0", `${SELL}55`), " short");
  }
  if (tickers.some(({ thinned }) => thinned)) key.append("   The line is thinned to the highest and lowest close of each stretch.");
  holder.append(key);

  list.onchange = () => {
    trades = tradesOf(shown());
    chart.setData([shown().time, shown().close]);
  };

  document.querySelector("#trades tbody")?.addEventListener("click", ({ target }) => {
    const [ticker, entry, exit] = [...(target.closest("tr")?.cells ?? [])].map((cell) => cell.textContent);
    const position = tickers.findIndex((one) => one.ticker === ticker);
    if (position < 0 || !getSelection().isCollapsed) return;
    list.selectedIndex = position;
    list.onchange();
    const { time } = shown();
    const [start, end] = [entry, exit].map((text) => Date.parse(text.includes(" ") ? `${text.replace(" ", "T")}Z` : text) / 1000);
    const margin = Math.max(end - start, (20 * (time.at(-1) - time[0])) / time.length);
    chart.setScale("x", { min: Math.max(time[0], start - margin), max: Math.min(time.at(-1), end + margin) });
    document.getElementById("price").scrollIntoView();
  });
}

const STILL = { legend: { live: false }, cursor: { show: false } };
const bars = (label, colour, shape) => ({ label, stroke: colour, fill: colour, width: 0, points: { show: false }, paths: uPlot.paths.bars(shape) });
const fromZero = (_, low, high) => uPlot.rangeNum(Math.min(low, 0), Math.max(high, 0), 0.08, true);
const WHOLE = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10000];

function luckChart({ real, width, centres, counts }) {
  const side = (better) => counts.map((count, bin) => (centres[bin] > real === better ? count : null));
  const options = {
    ...STILL,
    scales: {
      x: { time: false, range: [centres[0] - width, centres.at(-1) + width] },
      y: { range: (_, __, high) => [0, high * 1.2] },
    },
    axes: [axis({ label: "Score", size: 26, labelSize: 18, grid: { show: false } }), valueAxis(numberTick, { incrs: WHOLE })],
    series: [{}, bars("Reruns that did worse", "#b9c0c9", { size: [0.92] }), bars("As well or better", "#566070", { size: [0.92] })],
    hooks: { draw: [(chart) => markAt(chart, real, `This strategy: ${real.toFixed(2)}`)] },
  };
  draw(holderOf("luck"), 270, options, [centres, side(false), side(true)]);
}

function yearsChart({ years, strategy, held }) {
  const options = {
    ...STILL,
    scales: { x: { time: false, range: [years[0] - 0.6, years.at(-1) + 0.6] }, y: { range: fromZero } },
    axes: [axis({ incrs: WHOLE, size: 28, space: 40, grid: { show: false }, values: (_, ticks) => ticks.map(String) }), valueAxis(percentTick)],
    series: [{}, bars("Strategy", colours.strategy, { size: [0.38, 40], align: -1 }), bars("Buy and hold", colours.held, { size: [0.38, 40], align: 1 })],
  };
  draw(holderOf("years"), 250, options, [years, strategy, held]);
}

function costsChart({ bps, returns, held, paid }) {
  const options = {
    ...STILL,
    scales: { x: { time: false }, y: { range: fromZero } },
    axes: [axis({ label: "Cost each way, bps", size: 26, labelSize: 18 }), valueAxis(percentTick)],
    series: [
      {},
      { label: "Strategy's total return", stroke: colours.strategy, width: 2.2, points: { show: true, size: 6, fill: colours.strategy } },
      { label: "Buy and hold", stroke: colours.held, width: 1.5, dash: [6, 4], points: { show: false } },
    ],
    hooks: { draw: [(chart) => markAt(chart, paid, "Paid")] },
  };
  draw(holderOf("costs"), 270, options, [bps, returns, bps.map(() => held)]);
}

equityChart(data.equity);
drawdownChart(data.equity);
priceChart(data.prices);
yearsChart(data.years);
if (data.luck) luckChart(data.luck);
if (data.costs) costsChart(data.costs);
