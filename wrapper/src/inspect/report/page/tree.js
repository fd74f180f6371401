// From the report to a flat list of the parts of all images, and from that to a tree.

const report = JSON.parse(byId("report").textContent);

// A group with more children than this is divided by the first words of their names.
const MOST_CHILDREN = 24;

const names = report.names.map(([mangled, demangled, template]) => {
  const scopes = template.split("::");
  return { mangled, demangled, scopes, searchable: `${mangled}\n${demangled}`.toLowerCase() };
});

const images = report.files.flatMap((file) => file.images.map((image) => {
  const where = [...(report.files.length > 1 ? [file.file] : []), ...image.path];
  return Object.assign(image, { file, title: [`${image.index}: ${image.kind} ${image.target}`, ...where].join(" · ") });
}));

const duplicates = report.files.flatMap((file) =>
  file.duplicates.map(([name, target, images, [size, storedSize]]) => ({ name: names[name], file, target, images, size, storedSize })));

// A part has an image, a kind, a size after expansion, and either a name or a label.
function partsOf(image, repeated) {
  const kernels = image.kernels.map(([name, size, registers, stack, shared, spills, occupancy]) => {
    const kind = repeated.has(`${image.index} ${name}`) ? "duplicate" : "kernel";
    return { image, kind, size: size ?? 0, name: names[name], kernel: { size, registers, stack, shared, spills, occupancy } };
  });
  const symbols = image.symbols.map(([name, size, kind]) =>
    ({ image, kind: kind === "function" ? kind : "data", size, name: names[name] }));
  const named = (kind) => total(symbols.filter((symbol) => symbol.kind === kind));
  const { code, data, debug, other } = image.sizes;
  const tables = /^sm_\d{3}/.test(image.target) ? "tables, metadata and Mercury code" : "tables and metadata";
  const rest = [
    { label: "(padding and unnamed code)", kind: "function", size: code - total(kernels) - named("function") },
    { label: "(unnamed data)", kind: "data", size: data - named("data") },
    { label: "(debug information)", kind: "debug", size: debug },
    { label: `(${other === image.size ? image.kind : tables})`, kind: "other", size: other },
  ];
  return [...kernels, ...symbols, ...rest.filter((part) => part.size > 0).map((part) => ({ ...part, image }))];
}

const parts = report.files.flatMap((file) => {
  const repeated = new Set(file.duplicates.flatMap(([name, , images]) => images.map((index) => `${index} ${name}`)));
  return file.images.flatMap((image) => partsOf(image, repeated));
});

// What the parts are divided by before their names.
const byTarget = ({ image }) => image.target || "(no target)";
const GROUPINGS = {
  name: [],
  target: [byTarget],
  kind: [({ image }) => image.kind, byTarget],
  image: [({ image }) => image.title],
};
const MEASURES = {
  stored: ({ size, image }) => (size * image.storedSize) / image.size,
  expanded: ({ size }) => size,
};

// A node has a name, its parts, their size, and the kind that most of that is. `divide` makes its
// children, which happens only when they are drawn.
class Node {
  constructor(name, parts, measure, divide) {
    const sizes = {};
    for (const part of parts) sizes[part.kind] = (sizes[part.kind] ?? 0) + measure(part);
    const kind = Object.keys(sizes).sort((a, b) => sizes[b] - sizes[a])[0];
    Object.assign(this, { name, parts, measure, divide, kind, size: total(Object.values(sizes), (size) => size) });
  }

  // Largest first; none for a leaf.
  get children() {
    return (this.made ??= this.divide().filter((child) => child.size > 0).sort((a, b) => b.size - a.size));
  }

  // One node that stands for several.
  static of(name, nodes) {
    return new Node(name, nodes.flatMap((node) => node.parts), nodes[0].measure, () => nodes);
  }
}

function tree(name, parts, [key, ...laterKeys], measure) {
  const byKey = () => [...groupBy(parts, key)].map(([name, members]) => tree(name, members, laterKeys, measure));
  return new Node(name, parts, measure, key ? byKey : () => byScope(parts, 0, measure));
}

// Namespaces, classes and templates, and in those the instances. All copies of an instance are one leaf.
function byScope(parts, depth, measure) {
  const scope = (part, at) => part.name?.scopes[at];
  const nodes = [...groupBy(parts, (part) => scope(part, depth))].flatMap(([name, members]) => {
    if (name === undefined) {
      const instances = groupBy(members, (part) => part.name?.demangled ?? part.label);
      return [...instances].map(([name, copies]) => new Node(name, copies, measure, () => []));
    }
    // A scope that has only one other in it takes no room of its own.
    const { scopes } = members[0].name;
    let end = depth + 1;
    while (end < scopes.length && members.every((part) => scope(part, end) === scopes[end])) end++;
    const node = new Node(scopes.slice(depth, end).join("::"), members, measure, () => byScope(members, end, measure));
    return [Object.assign(node, { isScope: true })];
  });
  return byFirstWords(nodes, 0);
}

// Generated code has thousands of names such as `reduce_sum_f32`, with no namespace and no template.
function byFirstWords(nodes, start) {
  if (nodes.length <= MOST_CHILDREN) return nodes;
  const word = (node) => node.isScope && node.name.slice(0, start) + (/^_*[^_]+_/.exec(node.name.slice(start))?.[0] ?? "");
  return [...groupBy(nodes, word)].flatMap(([prefix, alike]) => {
    if (!prefix || prefix.length === start || alike.length === 1) return alike;
    const divided = byFirstWords(alike, prefix.length);
    return divided.length === 1 || alike.length === nodes.length ? divided : [Node.of(`${prefix}*`, divided)];
  });
}
