// Draws the chosen frame of the chosen trajectory. A frame is the mean plus weighted modes.
(() => {
  "use strict";
  const find = (id) => document.getElementById(id);
  const unpack = (text, Type = Float32Array) =>
    new Type(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);

  const scene = JSON.parse(find("scene").textContent);
  const { dim, times, bounds, names } = scene;
  const mean = unpack(scene.mean);
  const modes = unpack(scene.modes);
  const maps = scene.maps.map((text) => unpack(text));
  const faces = scene.faces && unpack(scene.faces, Uint32Array);
  const column = (flat, width, at) =>
    Array.from({ length: flat.length / width }, (_, row) => flat[row * width + at]);
  const corners = faces && { i: column(faces, 3, 0), j: column(faces, 3, 1), k: column(faces, 3, 2) };

  function shapeAt(profile, frame) {
    const shape = Float64Array.from(mean);
    scene.weights[profile][frame].forEach((weight, mode) => {
      const start = mode * shape.length;
      for (let at = 0; at < shape.length; at++) shape[at] += weight * modes[start + at];
    });
    return ["x", "y", "z"].slice(0, dim).reduce(
      (axes, name, axis) => ({ ...axes, [name]: column(shape, dim, axis) }), {});
  }

  const distances = (one, other) =>
    one.x.map((_, at) => Math.hypot(...Object.keys(one).map((axis) => one[axis][at] - other[axis][at])));

  // A point that is not significant has the value NaN, and is grey.
  function coloring(shape, origin) {
    const choice = find("coloring").value;
    const values = maps[choice] ? Array.from(maps[choice]) : distances(shape, origin);
    const cmax = (scene.largest[choice] ?? values.reduce((most, value) => (value > most ? value : most), 0)) || 1;
    const last = scene.colors.length - 1;
    const colors = values.map((value) => scene.colors[Math.min(last, Math.round((last * value) / cmax))] ?? "#d0d0d0");
    const colorscale = scene.colors.map((color, at) => [at / last, color]);
    const colorbar = { thickness: 12, len: 0.7, outlinewidth: 0, title: { text: maps[choice] ? "Effect" : "Distance" } };
    return { values, colors, scale: { cmin: 0, cmax, color: [0], colorscale, colorbar, showscale: true } };
  }

  function traces(shape, origin) {
    const { values, colors, scale } = coloring(shape, origin);
    const text = values.map((value, at) =>
      `${names ? names[at] : `point ${at + 1}`}: ${Number.isNaN(value) ? "not significant" : value.toPrecision(3)}`);
    const shared = { ...shape, text, customdata: values, hoverinfo: "text" };
    const type = dim === 3 ? "scatter3d" : "scatter";
    // plotly draws no bar for explicit colours, so an unseen point carries it.
    const bar = { type, mode: "markers", hoverinfo: "skip", marker: { ...scale, opacity: 0 } };
    for (const axis in shape) bar[axis] = [shape[axis][0]];
    if (dim === 3 && faces) {
      const lighting = { ambient: 0.5, diffuse: 0.55, specular: 0.05 };
      const lightposition = { x: 0, y: 0, z: -1 }; // At the viewer, wherever the shape is turned.
      return [{ type: "mesh3d", ...shared, ...corners, vertexcolor: colors, lighting, lightposition }, bar];
    }
    const few = values.length <= 200;
    const size = (few ? 6 : 2.5) * (dim === 3 ? 1 : 2);
    const dots = { type, mode: "markers", ...shared, marker: { color: colors, size } };
    const ways = { type, mode: "lines", hoverinfo: "skip", line: { color: "#b4b4b4", width: 2 } };
    for (const axis in shape) ways[axis] = shape[axis].flatMap((end, at) => [origin[axis][at], end, null]);
    return few ? [dots, ways, bar] : [dots, bar];
  }

  // Fixed ranges keep the scale still while the shape moves.
  const spans = bounds[0].map((low, axis) => bounds[1][axis] - low);
  const longest = Math.max(...spans);
  const margin = 0.05 * longest;
  const axisAt = (axis) => ({
    title: { text: "xyz"[axis] }, range: [bounds[0][axis] - margin, bounds[1][axis] + margin], zeroline: false,
  });
  const vector = ([x, y, z], length = 1) => ({ x: x * length, y: y * length, z: z * length });
  const layout = { showlegend: false, uirevision: "kept", font: { family: "system-ui, sans-serif" } };
  if (dim === 3) {
    const axis3d = (axis) => ({ ...axisAt(axis), visible: !faces, showspikes: false, nticks: 5 });
    layout.margin = { l: 0, r: 0, t: 0, b: 0 };
    layout.scene = {
      xaxis: axis3d(0), yaxis: axis3d(1), zaxis: axis3d(2), dragmode: "orbit", aspectmode: "manual",
      aspectratio: vector(spans.map((span) => span + 2 * margin), 1 / longest),
      camera: { up: vector(scene.camera[1]), eye: vector(scene.camera[2], faces ? 1.7 : 2.1) },
    };
  } else {
    layout.margin = { l: 60, r: 0, t: 20, b: 45 };
    Object.assign(layout, { dragmode: "pan", xaxis: axisAt(0), yaxis: { ...axisAt(1), scaleanchor: "x" } });
  }
  const reset = dim === 3 ? "resetCameraLastSave3d" : "resetScale2d";
  const config = { responsive: true, displaylogo: false, modeBarButtons: [["toImage", reset]] };
  const decimals = Math.min(20, Math.max(0, 1 - Math.floor(Math.log10(times[1] - times[0]))));

  function draw() {
    const profile = find("profile").selectedIndex;
    const frame = find("time").valueAsNumber;
    const origin = find("coloring").value === "apart" ? shapeAt(0, frame) : shapeAt(profile, 0);
    find("now").value = times[frame].toFixed(decimals);
    Plotly.react("shape", traces(shapeAt(profile, frame), origin), layout, config);
  }

  let timer = null;
  find("play").addEventListener("click", () => {
    const step = () => {
      find("time").value = (find("time").valueAsNumber + 1) % times.length;
      draw();
    };
    timer = timer ? clearInterval(timer) : setInterval(step, 120);
    find("play").textContent = timer ? "Pause" : "Play";
  });
  for (const id of ["profile", "coloring", "time"]) find(id).addEventListener("input", draw);
  draw();
})();
