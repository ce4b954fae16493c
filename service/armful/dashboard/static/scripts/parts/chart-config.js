// Turns a chart's description into Chart.js's terms, in the colours of the current theme.

const FEW_POINTS = 12;
const NAME_CHARACTERS = 32;
// These are appended to a hex colour.
const BAND_OPACITY = "24";
const LESSER_OPACITY = "66";

export function chartConfig(spec, style) {
  const paint = (name) => style.getPropertyValue(name).trim();
  Chart.defaults.font.family = style.fontFamily;
  return {
    type: spec.type,
    data: {
      labels: spec.x.numeric ? spec.x.values : spec.x.values.map((value) => spec.x.format(value)),
      datasets: spec.series.flatMap((series) => datasets(spec, series, paint(series.colour))),
    },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      plugins: { legend: { display: false }, tooltip: tooltip(spec) },
      scales: scales(spec, paint),
    },
  };
}

function datasets({ type, stacked }, { name, values, band }, colour) {
  const main = { label: name, data: values, backgroundColor: colour, borderColor: colour };
  if (type === "bar") {
    if (stacked) return [{ ...main, barPercentage: 1, categoryPercentage: 1 }];
    const highest = Math.max(...values);
    const backgroundColor = values.map((value) => colour + (value < highest ? LESSER_OPACITY : ""));
    return [{ ...main, backgroundColor, borderRadius: 3 }];
  }
  const isSparse = values.filter((value) => value != null).length <= FEW_POINTS;
  const line = { ...main, borderWidth: 2, pointRadius: isSparse ? 3 : 0, spanGaps: true };
  if (!band) return [line];
  const edge = (side, fill) => ({
    data: band.map((interval) => interval?.[side] ?? null),
    fill,
    backgroundColor: colour + BAND_OPACITY,
    borderWidth: 0,
    pointRadius: 0,
    pointHoverRadius: 0,
  });
  return [line, edge(0, "+1"), edge(1, false)];
}

function scales({ x, y, stacked }, paint) {
  const [color, yTick] = [paint("--muted"), y.tick ?? y.format];
  return {
    x: {
      stacked,
      ...(x.values.length === 1 && { offset: true }),
      ...(x.numeric && { type: "linear", bounds: "data" }),
      title: { display: !x.isTime, text: x.title, color },
      grid: { display: false },
      border: { color: paint("--line-strong") },
      ticks: {
        color,
        maxRotation: 0,
        autoSkipPadding: 28,
        ...(x.numeric && { includeBounds: false, callback: (value) => x.format(value) }),
      },
    },
    y: {
      stacked,
      beginAtZero: y.fromZero,
      ...(stacked && { min: 0, max: 1 }),
      title: { display: Boolean(y.title), text: y.title, color },
      grid: { color: paint("--line"), drawTicks: false },
      border: { display: false },
      ticks: { color, padding: 8, maxTicksLimit: 6, callback: (value) => yTick(value) },
    },
  };
}

function tooltip({ x, y }) {
  const short = (name) =>
    name.length > NAME_CHARACTERS ? `${name.slice(0, NAME_CHARACTERS)}…` : name;
  return {
    padding: 10,
    boxPadding: 4,
    filter: ({ dataset, raw }) => dataset.label != null && raw != null,
    callbacks: {
      title: ([item]) => (item ? `${x.title}: ${x.format(x.values[item.dataIndex])}` : ""),
      label: ({ dataset, raw }) => `${short(dataset.label)}: ${y.format(raw)}`,
    },
  };
}
