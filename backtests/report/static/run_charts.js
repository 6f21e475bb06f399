// The run page's charts. They draw the numbers that they are given.
const data = JSON.parse(document.getElementById("chart-data").textContent);
const { colours } = data;
for (const series of [data.equity, data.equity.band, data.holdings, ...data.prices]) {
  if (series) series.time = unpacked(series.time);
}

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
    [line("Strategy", accent, money, { width: 2.2 }), values.strategy],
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

  // uPlot draws later series on top, and the strategy belongs there.
  const strategyOnTop = (chart) => {
    const { show, _paths: paths, width } = chart.series[1];
    if (!show || !paths?.stroke) return;
    chart.ctx.save();
    chart.ctx.clip(new Path2D(`M${chart.bbox.left} 0h${chart.bbox.width}v${chart.bbox.top + chart.bbox.height}h${-chart.bbox.width}z`));
    chart.ctx.setLineDash([]);
    Object.assign(chart.ctx, { strokeStyle: accent(), lineWidth: width * uPlot.pxRatio });
    chart.ctx.stroke(paths.stroke);
    chart.ctx.restore();
  };

  function build() {
    const options = {
      scales: { y: toggle.isOn() ? { distr: 3, range: (_, low, high) => [low / 1.05, high * 1.05] } : {} },
      axes: [timeAxis(time), scaledAxis(toggle.isOn())],
      series: [timeSeries(), ...lines.map(([series]) => ({ ...series }))],
      bands,
      cursor: { y: false, points: { show: false } },
      hooks: { draw: [strategyOnTop] },
    };
    draw(holder, 330, options, [time, ...columns]);
  }
  const toggle = logToggle(columns, build);
  build();
  zoomControls(holder).append(toggle);
}

function drawdownChart({ time, falls }) {
  const holder = holderOf("drawdown");
  const options = {
    scales: { y: { range: (_, low) => [Math.min(low * 1.05, -0.001), 0] } },
    axes: [timeAxis(time), valueAxis(percentTick)],
    series: [
      timeSeries(),
      line("Buy and hold", colours.held, percent),
      line("Strategy", accent, percent, { width: 1.8, fill: `${colours.strategy}22` }),
    ],
  };
  draw(holder, 240, options, [time, falls.buy_and_hold, falls.strategy]);
  zoomControls(holder);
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
    series: [{}, bars("Reruns that did worse", themed("rule"), { size: [0.92] }), bars("As well or better", muted, { size: [0.92] })],
    hooks: { draw: [(chart) => markAt(chart, real, `This strategy: ${real.toFixed(2)}`)] },
  };
  draw(holderOf("luck"), 270, options, [centres, side(false), side(true)]);
}

function yearsChart({ years, strategy, held }) {
  const options = {
    ...STILL,
    scales: { x: { time: false, range: [years[0] - 0.6, years.at(-1) + 0.6] }, y: { range: fromZero } },
    axes: [axis({ incrs: WHOLE, size: 28, space: 40, grid: { show: false }, values: (_, ticks) => ticks.map(String) }), valueAxis(percentTick)],
    series: [{}, bars("Strategy", accent, { size: [0.38, 40], align: -1 }), bars("Buy and hold", colours.held, { size: [0.38, 40], align: 1 })],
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
      { label: "Strategy's total return", stroke: accent, width: 2.2, points: { show: true, size: 6, fill: accent } },
      { label: "Buy and hold", stroke: colours.held, width: 1.5, dash: [6, 4], points: { show: false } },
    ],
    hooks: { draw: [(chart) => markAt(chart, paid, "Paid")] },
  };
  draw(holderOf("costs"), 270, options, [bps, returns, bps.map(() => held)]);
}

equityChart(data.equity);
drawdownChart(data.equity);
priceChart(data.prices);
if (data.holdings) holdingsChart(data.holdings);
yearsChart(data.years);
if (data.luck) luckChart(data.luck);
if (data.costs) costsChart(data.costs);
