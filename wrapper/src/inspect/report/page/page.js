// The map, and the controls around it.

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
// Tiles of fewer square pixels than this could hold no label. They are drawn as one, which can be zoomed into.
const LEAST_AREA = 2500;
// A group shows its children only if it has this many square pixels, and lies no deeper than this.
const LEAST_OPEN_AREA = 30000;
const DEEPEST_OPEN = 2;

// The nodes from the root to the one that fills the map.
let trail = [];
const tiles = new WeakMap();
// The kinds that were switched off in the legend.
const hidden = new Set();

function visibleChildren({ children, size }, box) {
  const least = (LEAST_AREA * size) / (box.width * box.height);
  const firstSmall = children.findIndex((child) => child.size < least);
  // If all are small, some are shown anyway, so that zooming in makes progress.
  const cut = firstSmall === 0 ? Math.ceil(size / least) : firstSmall;
  if (cut < 0 || cut >= children.length - 1) return children;
  const small = children.slice(cut);
  const merged = Object.assign(Node.of(count(small.length, "smaller item"), small), { isMerged: true });
  return [...children.slice(0, cut), merged].sort((a, b) => b.size - a.size);
}

// The instances of a template have long names that start alike, so they are shown only on request.
const showsChildren = (node) => !node.isMerged && node.children.some((child) => child.children.length || child.isScope);

// Inside a template, what tells its instances apart comes after its name.
function label({ name, isScope, parts: [part] }) {
  const template = !isScope && name === part.name?.demangled && `${part.name.scopes.at(-1)}<`;
  return template && name.includes(template) ? name.slice(name.indexOf(template) + template.length - 1) : name;
}

function drawChildren(path, box, into) {
  for (const [node, { x, y, width, height }] of squarify(visibleChildren(path.at(-1), box), box)) {
    const hasRoom = width * height > LEAST_OPEN_AREA && Math.min(width, height) > 4 * GROUP_HEADING;
    const isOpen = hasRoom && path.length - trail.length < DEEPEST_OPEN && showsChildren(node);
    const tile = element("div", `tile ${isOpen ? "group" : node.kind}`);
    tile.style.cssText = `left:${x}px;top:${y}px;width:${width}px;height:${height}px;--lines:${Math.max(1, Math.floor(height / 15) - 2)}`;
    tiles.set(tile, [...path, node]);
    into.append(tile);
    if (isOpen) {
      tile.append(element("span", "", bytes(node.size)), element("div", "", node.name));
      const inner = { width: width - 2 * GROUP_PADDING, height: height - GROUP_HEADING - GROUP_PADDING };
      drawChildren([...path, node], { x: x + GROUP_PADDING, y: y + GROUP_HEADING, ...inner }, into);
    } else if (width > 36 && height > 18) {
      tile.append(element("div", "", label(node).slice(0, 400)), ...(height > 34 ? [element("div", "", bytes(node.size))] : []));
    }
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
  const step = (node, depth) => button(`${node.name.slice(0, 80)} (${bytes(node.size)})`, () => zoom(path.slice(0, depth + 1)));
  byId("trail").replaceChildren(...path.map(step));
  byId("trail").lastChild.disabled = true;
  drawMap();
  drawTables(path.at(-1).parts);
}

function details({ parts }) {
  const { kernel, image } = parts[0];
  if (parts.length > 1) {
    const kernels = parts.filter((part) => part.kernel);
    const targets = new Set(parts.map((part) => part.image.target));
    return `${count(kernels.length, "kernel")} of ${count(new Set(kernels.map((part) => part.name)).size, "name")}, for ${count(targets.size, "target")}`;
  }
  const { registers, stack, shared, spills } = kernel ?? {};
  const needs = Object.entries({ registers, stack, shared, spills, occupancy: kernel && occupancyText(kernel) });
  return [image.title, ...needs.filter(([, value]) => (value ?? "-") !== "-").map((need) => need.join(" "))].join(", ");
}

function showTip(event) {
  const [path, tip] = [tiles.get(event.target), byId("tip")];
  tip.hidden = !path;
  if (!path) return;
  const node = path.at(-1);
  const [stored, expanded] = Object.values(MEASURES).map((measure) => bytes(total(node.parts, measure)));
  const lines = [
    `${stored} as stored, ${expanded} expanded, ${((100 * node.size) / trail.at(-1).size).toFixed(2)}% of the map`,
    details(node),
    path.slice(1, -1).map((step) => step.name).join(" › "),
  ];
  tip.replaceChildren(element("b", "", node.name.slice(0, 600)), ...lines.map((line) => element("div", "quiet", line)));
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.max(0, Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8))}px`;
}

function restart() {
  const wanted = byId("search").value.trim().toLowerCase();
  const isShown = (part) => !hidden.has(part.kind) && (part.name?.searchable ?? part.label).includes(wanted);
  zoom([tree("All", parts.filter(isShown), GROUPINGS[byId("grouping").value], MEASURES[byId("measure").value])]);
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
  const title = report.files.length === 1 ? report.files[0].file : count(report.files.length, "file");
  document.title = `Device code in ${title}`;
  byId("file").append(title);
  byId("summary").append([
    `${bytes(total(images, (image) => image.storedSize))} of device code as stored in ${bytes(total(report.files))}`,
    `${bytes(total(images))} expanded`,
    count(images.length, "image"),
    count(new Set(images.map((image) => image.target)).size, "target"),
    count(total(images, (image) => image.kernels.length), "kernel"),
  ].join(" · "));
  byId("legend").append(...Object.entries(KINDS).map(legendEntry));
  byId("search").oninput = byId("grouping").onchange = byId("measure").onchange = restart;
  byId("map").onmousemove = showTip;
  byId("map").onmouseleave = () => (byId("tip").hidden = true);
  byId("map").onclick = (event) => {
    const path = tiles.get(event.target) ?? [];
    const deepest = path.findLastIndex((node) => node.children.length);
    if (deepest >= trail.length) zoom(path.slice(0, deepest + 1));
  };
  document.onkeydown = (event) => event.key === "Escape" && trail.length > 1 ? zoom(trail.slice(0, -1)) : undefined;
  restart();
  new ResizeObserver(drawMap).observe(byId("map"));
}

start();
