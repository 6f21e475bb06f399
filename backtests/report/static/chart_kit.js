// What the run page's charts share: formats, axes, sizing and zoom controls, on uPlot.
// Colours are asked for at each drawing, since the theme can change, and paper has its own.
const themed = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const [ink, muted, paper, faint, accent] = ["ink", "muted", "paper", "line", "accent"].map(themed);
const holderOf = (name) => document.getElementById(`${name}-chart`);
const FONT = getComputedStyle(document.body).fontFamily;
const PRINT_WIDTH = 690;

const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const formatter = (options) => new Intl.NumberFormat("en", options).format;
const fixed = (digits) => ({ minimumFractionDigits: digits, maximumFractionDigits: digits });
const money = (value) => formatter(fixed(Math.abs(value) >= 100 ? 0 : 2))(value);
const price = (value) => formatter(value >= 10 ? fixed(2) : { minimumSignificantDigits: 5, maximumSignificantDigits: 5 })(value);
const percent = formatter({ style: "percent", signDisplay: "negative", ...fixed(1) });
const gain = (digits) => formatter({ style: "percent", signDisplay: "exceptZero", ...fixed(digits) });
const percentTick = formatter({ style: "percent", signDisplay: "negative", maximumFractionDigits: 3 });
const numberTick = (value) =>
  formatter({ notation: Math.abs(value) >= 1e7 ? "compact" : "standard", maximumSignificantDigits: 7 })(value);

// Times are the exchange's own, and travel as if they were UTC.
const stamp = (seconds) =>
  new Date(seconds * 1000).toISOString().slice(0, 19).replace("T", " ").replace(" 00:00:00", "");
const DAY = 86400;

function unpacked({ first, unit, steps }) {
  let milliseconds = first;
  return steps.map((step) => (milliseconds += step * unit) / 1000);
}

const TIME_TICKS = [
  [365 * DAY, "{YYYY}", null, null, null, null, null, null, 1],
  [28 * DAY, "{MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [DAY, "{D} {MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [60, "{HH}:{mm}", "\n{D} {MMM} {YYYY}", null, "\n{D} {MMM}", null, null, null, 1],
  [0.001, "{HH}:{mm}:{ss}", "\n{D} {MMM} {YYYY}", null, "\n{D} {MMM}", null, null, null, 1],
];

function axis(more) {
  const grid = { stroke: faint, width: 1 };
  return { stroke: muted, font: `12px ${FONT}`, labelFont: `12px ${FONT}`, grid, ticks: { show: false }, gap: 6, ...more };
}

// Daily bars get no ticks within a day.
function timeAxis(times) {
  const finest = times.every((time) => time % DAY === 0) ? DAY : 0;
  const space = (_, __, min, max, width) => Math.max(max - min > 800 * DAY ? Math.max(40, width / 14) : 70, (0.99 * width * finest) / (max - min));
  return axis({ values: TIME_TICKS, size: 38, space });
}

// Round ticks for a log scale, as many as fit.
function roundLevels(_, __, low, high) {
  const ratio = high / low;
  const steps = ratio < 1.1 ? [...Array(1800).keys()].map((n) => 1 + n / 200) : ratio < 1.5 ? [...Array(180).keys()].map((n) => 1 + n / 20) : ratio < 4 ? [1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8] : ratio < 300 ? [1, 2, 5] : [1];
  const levels = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power += 1) {
    levels.push(...steps.map((step) => step * 10 ** power).filter((level) => level >= low && level <= high));
  }
  return levels.filter((_, position) => position % Math.ceil(levels.length / 9) === 0);
}

const valueAxis = (format, more) =>
  axis({
    values: (_, ticks) => ticks.map((tick) => (tick === null ? "" : format(tick))),
    size: (_, labels) => 14 + 7 * Math.max(3, ...(labels ?? []).map((label) => label.length)),
    ...more,
  });

// With no pointer on the chart, a legend shows the last values in view.
const reading = (format) => (chart, _, series, index) => {
  const value = chart.data[series][index ?? chart.series[0].idxs?.[1]];
  return value == null ? "" : format(value);
};

const timeSeries = () => ({ label: "Date", value: reading(stamp) });

const line = (label, stroke, format, more) => ({ label, stroke, width: 1.3, points: { show: false }, value: reading(format), ...more });

// A holder that has a chart already gets a new one in its place, on the same dates.
function draw(holder, height, options, data) {
  const size = (width = holder.clientWidth) => ({ width, height: Math.min(height, Math.max(220, width * 0.75)) });
  const former = holder.chart;
  const chart = new uPlot(
    {
      ...size(),
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
      padding: [10, 14, 0, 0],
      cursor: { y: false },
      ...options,
    },
    data,
    (made, start) => {
      if (former) former.root.replaceWith(made.root);
      else holder.append(made.root);
      start();
    },
  );
  holder.chart = chart;
  if (former) {
    const { min, max } = former.scales.x;
    const [first, last] = [former.data[0][0], former.data[0].at(-1)];
    former.destroy();
    const isZoomed = (min > first || max < last) && min < data[0].at(-1) && max > data[0][0];
    if (isZoomed) chart.setScale("x", { min, max });
    return chart;
  }
  const fit = () => holder.clientWidth && holder.clientWidth !== holder.chart.width && holder.chart.setSize(size());
  const redraw = (to) => holder.chart.batch(() => (holder.chart.setSize(to), holder.chart.redraw(false, true)));
  new ResizeObserver(() => matchMedia("print").matches || requestAnimationFrame(fit)).observe(holder);
  addEventListener("beforeprint", () => redraw({ width: PRINT_WIDTH, height: Math.min(height, 270) }));
  addEventListener("afterprint", () => redraw(size()));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => redraw(size()));
  return chart;
}

// Dragging zooms too, but needs a mouse. A finger, or the arrow keys, move along the dates.
function zoomControls(holder) {
  function view(shift, stretch) {
    const { chart } = holder;
    const [first, last] = [chart.data[0][0], chart.data[0].at(-1)];
    const { min, max } = chart.scales.x;
    const shortest = (4 * (last - first)) / chart.data[0].length;
    const span = Math.min(last - first, Math.max(shortest, (max - min) * stretch));
    const start = Math.max(first, Math.min(last - span, (min + max - span) / 2 + shift * span));
    chart.setScale("x", { min: start, max: start + span });
  }
  const buttons = [
    ["+", "Zoom in", 0, 0.5],
    ["\u2212", "Zoom out", 0, 2],
    ["\u2190", "Earlier", -0.5, 1],
    ["\u2192", "Later", 0.5, 1],
    ["All", "Show all dates", 0, Infinity],
  ].map(([textContent, title, shift, stretch]) =>
    element("button", { textContent, title, ariaLabel: title, onclick: () => view(shift, stretch) }),
  );
  const controls = element("div", { className: "controls" });
  controls.append(...buttons);
  holder.prepend(controls);

  holder.tabIndex = 0;
  holder.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, PageUp: -20, PageDown: 20 }[event.key];
    if (!step || event.target !== holder) return;
    event.preventDefault();
    const { chart } = holder;
    const [first, last] = chart.series[0].idxs;
    const index = Math.max(first, Math.min(last, (chart.cursor.idx ?? last) + step));
    chart.setCursor({ left: chart.valToPos(chart.data[0][index], "x"), top: 20 });
  });
  for (const kind of ["pointerdown", "pointermove"]) {
    holder.addEventListener(kind, ({ pointerType, target, clientX }) => {
      const { over } = holder.chart;
      if (pointerType === "touch" && over.contains(target)) holder.chart.setCursor({ left: clientX - over.getBoundingClientRect().left, top: 20 });
    });
  }
  return controls;
}

// A button for a log scale, which starts on if the values span more than five times.
function logToggle(columns, redraw) {
  const toggle = element("button", { textContent: "Log scale" });
  toggle.isOn = () => toggle.ariaPressed === "true";
  toggle.suit = (values) => {
    const [lowest, highest] = [Math.min, Math.max].map((pick) => values.flat().reduce((a, b) => pick(a, b)));
    toggle.disabled = lowest <= 0;
    toggle.ariaPressed = String(lowest > 0 && (toggle.chosen ?? highest / lowest > 5));
  };
  toggle.onclick = () => {
    toggle.ariaPressed = String((toggle.chosen = !toggle.isOn()));
    redraw();
  };
  toggle.suit(columns);
  return toggle;
}

const scaledAxis = (isLog) => valueAxis(numberTick, isLog ? { splits: roundLevels, filter: (_, ticks) => ticks } : {});

// Paints on a chart in CSS pixels, clipped to its plot. `x` and `y` place values.
function paint(chart, painter) {
  const { ctx, bbox } = chart;
  const ratio = uPlot.pxRatio;
  const [width, height] = [bbox.width / ratio, bbox.height / ratio];
  ctx.save();
  ctx.translate(bbox.left, bbox.top);
  ctx.scale(ratio, ratio);
  ctx.beginPath();
  ctx.rect(-7, -7, width + 14, height + 14);
  ctx.clip();
  ctx.setLineDash([]);
  ctx.font = `600 12px ${FONT}`;
  painter({ ctx, width, height, x: (value) => chart.valToPos(value, "x"), y: (value) => chart.valToPos(value, "y") });
  ctx.restore();
}

function markAt(chart, value, label) {
  paint(chart, ({ ctx, x, width, height }) => {
    const onLeft = x(value) > width - ctx.measureText(label).width - 8;
    Object.assign(ctx, { fillStyle: ink(), textAlign: onLeft ? "right" : "left", textBaseline: "top" });
    ctx.fillRect(x(value) - 1, 0, 2, height);
    ctx.fillText(label, x(value) + (onLeft ? -6 : 6), 0);
  });
}
