// Names come from the inspected file. They only ever enter the page as text, through `element`.

const report = JSON.parse(document.getElementById("report").textContent);
const byId = (id) => document.getElementById(id);

const KINDS = {
  kernel: "Kernels",
  duplicate: "Kernels that occur twice",
  function: "Other code",
  data: "Data",
  debug: "Debug information",
  other: "The rest",
};
const GROUP_HEADING = 20;
const GROUP_PADDING = 4;
// Tiles of fewer square pixels than this are drawn as one, which can be zoomed into.
const LEAST_AREA = 36;
const ROWS_AT_A_TIME = 100;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function button(text, onclick) {
  return Object.assign(element("button", "", text), { onclick });
}

function bytes(size) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  return power ? `${(size / 1024 ** power).toFixed(1)} ${" KMG"[power]}iB` : `${size} B`;
}

const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const total = (items, size = (item) => item.size) => items.reduce((sum, item) => sum + size(item), 0);
const imageName = (image) => [`${image.index}: ${image.format} ${image.target}`, ...image.path].join(" · ");
const stack = (kernel) => (kernel.dynamic_stack ? `${kernel.stack ?? 0}+` : kernel.stack);

// The tree: the file, its targets, their images, and what those hold.

const repeated = new Set(report.duplicates.flatMap((it) => it.images.map((index) => `${index} ${it.name}`)));
// The kinds that were switched off in the legend.
const hidden = new Set();

function group(name, children) {
  children = children.filter((child) => child.size > 0).sort((a, b) => b.size - a.size);
  return { name, children, kind: "group", size: total(children) };
}

function otherName({ format, target, size, sizes }) {
  if (sizes.other === size) return `(${format})`;
  return /^sm_\d{3}/.test(target) ? "(tables, metadata and Mercury code)" : "(tables and metadata)";
}

function imageNode(image, matches) {
  const kernels = image.kernels.map((kernel) => {
    const kind = repeated.has(`${image.index} ${kernel.name}`) ? "duplicate" : "kernel";
    return { name: kernel.demangled, symbol: kernel.name, size: kernel.code_size ?? 0, kind, kernel };
  });
  const symbols = (wanted, kind) =>
    image.symbols.filter((it) => it.kind === wanted).map((it) => ({ name: it.demangled, symbol: it.name, size: it.size, kind }));
  const [functions, variables] = [symbols("function", "function"), symbols("variable", "data")];
  const { code, data, debug, other } = image.sizes;
  const rest = [
    { name: "(padding and unnamed code)", kind: "function", size: code - total(kernels) - total(functions) },
    { name: "(unnamed data)", kind: "data", size: data - total(variables) },
    { name: "(debug information)", kind: "debug", size: debug },
    { name: otherName(image), kind: "other", size: other },
  ];
  const leaves = [kernels, functions, variables, rest].flat();
  return { ...group(imageName(image), leaves.filter((it) => !hidden.has(it.kind) && matches(it.name, it.symbol))), images: [image] };
}

function tree(matches) {
  const targets = new Map();
  for (const image of report.images) {
    if (!targets.has(image.target)) targets.set(image.target, []);
    targets.get(image.target).push(image);
  }
  const targetNode = ([target, images]) => {
    const nodes = images.map((image) => imageNode(image, matches));
    return nodes.length === 1 ? nodes[0] : { ...group(target, nodes), images };
  };
  const nodes = [...targets].map(targetNode);
  return { ...(nodes.length === 1 ? nodes[0] : group("", nodes)), name: "All", images: report.images };
}

// The map.

let trail = [];
const tiles = new WeakMap();

function visibleChildren(node, box) {
  const least = (LEAST_AREA * node.size) / (box.width * box.height);
  const firstSmall = node.children.findIndex((child) => child.size < least);
  // If all are small, some are shown anyway, so that zooming in makes progress.
  const cut = firstSmall === 0 ? Math.ceil(node.size / least) : firstSmall;
  if (cut < 0 || cut >= node.children.length - 1) return node.children;
  const small = node.children.slice(cut);
  const merged = { ...group(count(small.length, "smaller item"), small), isMerged: true, images: node.images };
  merged.kind = small.every((it) => it.kind === small[0].kind) ? small[0].kind : "other";
  return [...node.children.slice(0, cut), merged].sort((a, b) => b.size - a.size);
}

function drawChildren(path, box, into) {
  for (const [node, { x, y, width, height }] of squarify(visibleChildren(path.at(-1), box), box)) {
    const tile = element("div", `tile ${node.kind}`);
    tile.style.cssText = `left:${x}px;top:${y}px;width:${width}px;height:${height}px`;
    tiles.set(tile, [...path, node]);
    into.append(tile);
    const isOpen = node.children && !node.isMerged && width > 4 * GROUP_PADDING;
    const hasLabel = width > 44 && height > (isOpen ? 2 * GROUP_HEADING : 18);
    if (hasLabel && isOpen && width > 160) tile.append(element("span", "", bytes(node.size)));
    if (hasLabel) tile.append(element("div", "", node.name));
    if (hasLabel && !isOpen && height > 34) tile.append(element("div", "", bytes(node.size)));
    const top = hasLabel ? GROUP_HEADING : GROUP_PADDING;
    const inner = { x: x + GROUP_PADDING, y: y + top, width: width - 2 * GROUP_PADDING, height: height - top - GROUP_PADDING };
    if (isOpen && inner.height > GROUP_PADDING) drawChildren([...path, node], inner, into);
  }
}

function drawMap() {
  const map = byId("map");
  const drawn = document.createDocumentFragment();
  drawChildren(trail, { x: 0, y: 0, width: map.clientWidth, height: map.clientHeight }, drawn);
  map.replaceChildren(drawn.childElementCount ? drawn : element("p", "quiet", "\u2003Nothing to show."));
  byId("tip").hidden = true;
}

function zoom(path) {
  trail = path;
  const step = (node, depth) => button(`${node.name} (${bytes(node.size)})`, () => zoom(path.slice(0, depth + 1)));
  byId("trail").replaceChildren(...path.map(step));
  byId("trail").lastChild.disabled = true;
  drawMap();
  drawTables(path.at(-1).images);
}

function showTip(event) {
  const [path, tip] = [tiles.get(event.target), byId("tip")];
  tip.hidden = !path;
  if (!path) return;
  const { name, size, kernel } = path.at(-1);
  const needs = kernel ? { registers: kernel.registers, stack: stack(kernel), shared: kernel.shared } : {};
  const lines = [
    `${count(size, "byte")}, ${((100 * size) / trail.at(-1).size).toFixed(2)}% of the map`,
    Object.entries(needs).filter(([, value]) => value !== null).map((need) => need.join(" ")).join(", "),
    path.slice(1, -1).map((node) => node.name).join(" › "),
  ];
  tip.replaceChildren(element("b", "", name.slice(0, 600)), ...lines.map((line) => element("div", "quiet", line)));
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.max(0, Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8))}px`;
}

// The tables. A column is a heading, a function from a row to a value, and perhaps one to its text.

function drawTable(id, title, columns, rows, { by = 1, sign = -1, limit = ROWS_AT_A_TIME } = {}) {
  if (!rows.length) return byId(id).replaceChildren();
  const redraw = (change) => drawTable(id, title, columns, rows, { by, sign, limit, ...change });
  const key = (row) => columns[by][1](row) ?? -1;
  rows.sort((a, b) => sign * (key(a) < key(b) ? -1 : key(a) > key(b) ? 1 : 0));
  const heading = ([name], at) => {
    const cell = element("th", "", button(name, () => redraw({ by: at, sign: at === by ? -sign : at ? -1 : 1 })));
    if (at === by) cell.setAttribute("aria-sort", sign < 0 ? "descending" : "ascending");
    return cell;
  };
  const cell = (row, [, value, text = value]) => element("td", "", text(row)?.toLocaleString("en") ?? "–");
  const body = element("tbody", "");
  rows.slice(0, limit).forEach((row) => body.append(element("tr", "", ...columns.map((column) => cell(row, column)))));
  byId(id).replaceChildren(
    element("h2", "", `${title} (${rows.length.toLocaleString("en")})`),
    element("table", "", element("thead", "", element("tr", "", ...columns.map(heading))), body),
    rows.length > limit ? button(`Show more (${(rows.length - limit).toLocaleString("en")} left)`, () => redraw({ limit: limit * 10 })) : "",
  );
}

function drawTables(images) {
  const matches = filter();
  const shown = new Set(images.map((image) => image.index));
  const duplicates = report.duplicates.filter((it) => matches(it.demangled, it.name) && it.images.some((at) => shown.has(at)));
  drawTable("duplicates", "Kernels that occur more than once for a target", [
    ["Kernel", (it) => it.demangled],
    ["Redundant bytes", (it) => it.redundant_size],
    ["Times", (it) => it.images.length],
    ["Target", (it) => it.target],
    ["Images", (it) => it.images[0], (it) => it.images.slice(0, 8).join(", ") + (it.images.length > 8 ? ", …" : "")],
  ], duplicates);
  const kernels = images.flatMap((image) => image.kernels.filter((it) => matches(it.demangled, it.name)).map((it) => ({ ...it, image })));
  drawTable("kernels", "Kernels", [
    ["Kernel", (it) => it.demangled],
    ["Code", (it) => it.code_size],
    ["Registers", (it) => it.registers],
    ["Stack", (it) => it.stack, stack],
    ["Shared", (it) => it.shared],
    ["Target", (it) => it.image.target],
    ["Image", (it) => it.image.index],
  ], kernels);
  drawTable("images", "Images", [
    ["Image", (it) => it.index, imageName],
    ["Bytes", (it) => it.size],
    ...["Code", "Data", "Debug", "Other"].map((name) => [name, (it) => it.sizes[name.toLowerCase()]]),
    ["Kernels", (it) => it.kernels.length],
  ], [...images]);
}

function filter() {
  const wanted = byId("search").value.trim().toLowerCase();
  return (...names) => !wanted || names.some((name) => name?.toLowerCase().includes(wanted));
}

function restart() {
  zoom([tree(filter())]);
}

function legendEntry([kind, name]) {
  const box = Object.assign(element("input"), { type: "checkbox", checked: true });
  box.onchange = () => {
    hidden[box.checked ? "delete" : "add"](kind);
    restart();
  };
  return element("label", kind, box, name);
}

function start() {
  const { file, size, images } = report;
  document.title = `Device code in ${file}`;
  byId("file").append(file);
  byId("summary").append([
    `${bytes(total(images))} of device code in a file of ${bytes(size)}`,
    count(images.length, "image"),
    count(new Set(images.map((image) => image.target)).size, "target"),
    count(total(images, (image) => image.kernels.length), "kernel"),
  ].join(" · "));
  byId("legend").append(...Object.entries(KINDS).map(legendEntry));
  byId("search").oninput = restart;
  byId("map").onmousemove = showTip;
  byId("map").onmouseleave = () => (byId("tip").hidden = true);
  byId("map").onclick = (event) => {
    const path = tiles.get(event.target)?.slice(0, trail.length + 1);
    if (path?.at(-1).children) zoom(path);
  };
  document.onkeydown = (event) => event.key === "Escape" && trail.length > 1 ? zoom(trail.slice(0, -1)) : undefined;
  restart();
  new ResizeObserver(drawMap).observe(byId("map"));
}

start();
