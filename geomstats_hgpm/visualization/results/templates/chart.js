// A small chart of layers, each {kind: "line" | "band" | "dots", x, y, upper, color, dashed, titles}.
function drawn(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function linearAxis(values, start, end, count) {
  const finite = values.filter(Number.isFinite);
  const room = 0.04 * (greatest(finite) - least(finite) || Math.abs(finite[0]) || 1);
  const [low, high] = [least(finite) - room, greatest(finite) + room];
  const power = 10 ** Math.floor(Math.log10((high - low) / count));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (factor * power) <= count);
  const ticks = range(Math.floor(high / step) - Math.ceil(low / step) + 1).map((at) => (Math.ceil(low / step) + at) * step);
  return { ticks, place: (value) => start + ((value - low) / (high - low)) * (end - start) };
}

function chart(layers, { width, xLabel, yLabel, xText }) {
  const [height, left, bottom] = [240, 58, 200];
  const tickText = (value) => amount(value, 7);
  const x = linearAxis(layers.flatMap((layer) => layer.x), left, width - 14, xText ? 4 : width / 60);
  const y = linearAxis(layers.flatMap((layer) => layer.y.concat(layer.upper ?? [])), bottom, 8, 6);
  const path = (xs, ys) => xs.map((value, at) =>
    ys[at] === null ? "" : `${(ys[at - 1] ?? null) === null ? "M" : "L"}${x.place(value)},${y.place(ys[at])}`).join("");
  const marks = {
    line: (layer) => [drawn("path", {
      d: path(layer.x, layer.y), fill: "none", stroke: layer.color, "stroke-width": layer.dashed ? 1.2 : 2,
      "stroke-dasharray": layer.dashed ? "5 4" : "none",
    })],
    band: (layer) => [drawn("path", {
      d: path([...layer.x, ...[...layer.x].reverse()], [...layer.y, ...[...layer.upper].reverse()]),
      fill: layer.color, opacity: 0.16,
    })],
    dots: (layer) => range(layer.x.length).filter((at) => layer.y[at] !== null).map((at) =>
      drawn("circle", { cx: x.place(layer.x[at]), cy: y.place(layer.y[at]), r: 4, fill: layer.color },
        drawn("title", {}, `${layer.titles[at]}: ${amount(layer.y[at], 4)}`))),
  };
  const text = (content, across, down, anchor, more = {}) =>
    drawn("text", { x: across, y: down, "text-anchor": anchor, ...more }, content);
  return drawn("svg", { viewBox: `0 0 ${width} ${height}`, width, role: "img", "aria-label": yLabel },
    ...y.ticks.flatMap((tick) => [
      drawn("path", { d: `M${left},${y.place(tick)}H${width - 14}`, stroke: "#e6e9ed" }),
      text(tickText(tick), left - 5, y.place(tick) + 4, "end"),
    ]),
    ...x.ticks.flatMap((tick) => [
      drawn("path", { d: `M${x.place(tick)},${bottom}v4`, stroke: COLORS.seen }),
      text((xText ?? tickText)(tick), x.place(tick), bottom + 17, "middle"),
    ]),
    drawn("path", { d: `M${left},8V${bottom}H${width - 14}`, fill: "none", stroke: COLORS.seen }),
    text(xLabel, (left + width) / 2, height - 4, "middle"),
    ...layers.flatMap((layer) => marks[layer.kind](layer)));
}
