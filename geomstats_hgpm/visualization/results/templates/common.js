const find = (id) => document.getElementById(id);
const range = (count) => Array.from({ length: count }, (_, at) => at);
const greatest = (values) => values.reduce((most, value) => (value > most ? value : most), -Infinity);
const least = (values) => -greatest(values.map((value) => -value));
const COLORS = { fit: "#0072b2", seen: "#333333", wrong: "#d55e00", faint: "#a8a8a8" };

// Text is only ever added as text, so that no label of the user's becomes markup.
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// As `amount` in units.py.
function amount(value, digits = 3) {
  const size = Math.abs(value);
  if (size === 0) return "0";
  if (size < 1e-5 || size >= 1e9) return Number(value.toPrecision(digits)).toExponential();
  const decimals = Math.max(digits - 1 - Math.floor(Math.log10(size)), 0);
  return String(Number(value.toFixed(decimals))).replace("-", "−");
}

async function unpack(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length).map((_, at) => letters.charCodeAt(at));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}
