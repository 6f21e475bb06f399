// A portfolio's weights: stacked over time, and listed for one date.
function holdingsChart({ time, tickers, colours }) {
  const holder = holderOf("holdings");
  const NAMED = 7;
  const names = tickers.map(({ ticker }) => ticker);
  const groups = tickers.length > NAMED + 1 ? [...names.slice(0, NAMED), `${tickers.length - NAMED} others`] : names;

  // Each layer is the sum up to its group, so the outermost is drawn first.
  const layers = [1, -1].flatMap((side) => {
    const sums = groups.map(() => time.map(() => 0));
    tickers.forEach(({ spells }, position) => {
      for (const [first, weights] of spells) {
        weights.forEach((weight, bar) => {
          for (let group = Math.min(position, groups.length - 1); side * weight > 0 && group < groups.length; group += 1) {
            sums[group][first + bar] += weight / 1e4;
          }
        });
      }
    });
    const layer = (values, group) => [
      { label: groups[group], class: side < 0 ? "unlisted" : "listed", stroke: colours[group], fill: colours[group], width: 0, points: { show: false } },
      values,
    ];
    return side > 0 || sums.at(-1).some(Boolean) ? sums.map(layer).reverse() : [];
  });

  const date = element("input", { type: "date", ariaLabel: "Show the holdings on", min: stamp(time[0]).slice(0, 10), max: stamp(time.at(-1)).slice(0, 10) });
  const [heading, list] = [element("h3"), element("ul", { className: "held", ariaLive: "polite" })];
  function show(bar) {
    const weightOf = ({ spells }) => {
      const [first, weights] = spells.findLast(([start]) => start <= bar) ?? [0, []];
      return (weights[bar - first] ?? 0) / 1e4;
    };
    const held = tickers.map((one) => [one.ticker, weightOf(one)]).filter(([, weight]) => weight);
    const cash = 1 - held.reduce((sum, [, weight]) => sum + weight, 0);
    held.sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
    heading.textContent = `At the close of ${stamp(time[bar])}`;
    list.replaceChildren(...[...held, ["Cash", cash]].map(([name, weight]) => element("li", { textContent: `${name} ${percent(weight)}` })));
  }
  date.onchange = () => date.value && show(Math.max(0, time.findLastIndex((one) => one < date.valueAsNumber / 1000 + DAY)));

  const options = {
    scales: { y: { range: (_, low, high) => [Math.min(0, low * 1.05), Math.max(0.001, high * 1.05)] } },
    axes: [timeAxis(time), valueAxis(percentTick)],
    series: [{}, ...layers.map(([series]) => series)],
    legend: { live: false },
    cursor: { y: false, points: { show: false } },
    hooks: { setCursor: [({ cursor: { idx } }) => idx == null || show(idx)] },
  };
  draw(holder, 280, options, [time, ...layers.map(([, values]) => values)]);
  zoomControls(holder).append(date);
  holder.append(heading, list);
  show(time.length - 1);
}
