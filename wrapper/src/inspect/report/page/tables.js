// The tables under the map. A column is a heading, a function from a row to a value, and perhaps one to its text.

const ROWS_AT_A_TIME = 100;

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

const shortened = (name) => (name.length > 240 ? `${name.slice(0, 240)}…` : name);
// Of a text such as `16+` or `unknown`.
const leadingNumber = (text) => (text === "-" ? null : text === "unknown" ? Infinity : parseInt(text));
const occupancyText = ({ occupancy }) => occupancy && `${occupancy[0]}/${occupancy[1]} ${occupancy[2] ?? ""}`.trim();

// Each table has only what is in this part of the map.
function drawTables(parts) {
  const kernels = parts.filter((part) => part.kernel);
  drawTable("kernels", "Kernels", [
    ["Kernel", (part) => part.name.demangled, (part) => shortened(part.name.demangled)],
    ["Code", (part) => part.kernel.size],
    ["Registers", (part) => part.kernel.registers],
    ["Stack", (part) => leadingNumber(part.kernel.stack), (part) => part.kernel.stack],
    ["Shared", (part) => part.kernel.shared],
    ["Spills", (part) => leadingNumber(part.kernel.spills), (part) => part.kernel.spills],
    ["Occupancy", ({ kernel: { occupancy } }) => occupancy && occupancy[0] / occupancy[1], (part) => occupancyText(part.kernel)],
    ["Target", (part) => part.image.target],
    ["Image", (part) => part.image.index],
  ], kernels);
  const copies = groupBy(kernels.filter((part) => part.kind === "duplicate"), (part) => part.name);
  const isShown = ({ name, file, target }) => copies.get(name)?.some(({ image }) => image.file === file && image.target === target);
  drawTable("duplicates", "Kernels that occur more than once for a target", [
    ["Kernel", (duplicate) => duplicate.name.demangled, (duplicate) => shortened(duplicate.name.demangled)],
    ["Redundant as stored", (duplicate) => duplicate.storedSize],
    ["Expanded", (duplicate) => duplicate.size],
    ["Times", (duplicate) => duplicate.images.length],
    ["Target", (duplicate) => duplicate.target],
    ["Images", ({ images }) => images[0], ({ images }) => images.slice(0, 8).join(", ") + (images.length > 8 ? ", …" : "")],
  ], duplicates.filter(isShown));
  drawTable("images", "Images", [
    ["Image", (image) => image.index, (image) => image.title],
    ["Stored", (image) => image.storedSize],
    ["Expanded", (image) => image.size],
    ...["Code", "Data", "Debug", "Other"].map((name) => [name, (image) => image.sizes[name.toLowerCase()]]),
    ["Kernels", (image) => image.kernels.length],
  ], [...new Set(parts.map((part) => part.image))]);
}
