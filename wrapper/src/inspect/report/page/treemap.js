// Cuts a box into one box for each item, with areas in proportion to the sizes. Items come largest
// first. Each strip along the shorter side takes items for as long as that makes them squarer.
function squarify(items, { x, y, width, height }) {
  const placed = [];
  let remaining = items.reduce((sum, item) => sum + item.size, 0);
  for (let first = 0; first < items.length; ) {
    const isColumn = width >= height;
    const [side, depth] = isColumn ? [height, width] : [width, height];
    const elongation = (sum, last) => {
      const thickness = (depth * sum) / remaining;
      const length = (index) => (side * items[index].size) / sum;
      return Math.max(length(first) / thickness, thickness / length(last));
    };
    let end = first + 1;
    let sum = items[first].size;
    while (end < items.length && elongation(sum + items[end].size, end) <= elongation(sum, end - 1)) {
      sum += items[end++].size;
    }
    const thickness = (depth * sum) / remaining;
    for (let along = 0; first < end; first++) {
      const length = (side * items[first].size) / sum;
      const box = isColumn
        ? { x, y: y + along, width: thickness, height: length }
        : { x: x + along, y, width: length, height: thickness };
      placed.push([items[first], box]);
      along += length;
    }
    remaining -= sum;
    [x, width] = isColumn ? [x + thickness, width - thickness] : [x, width];
    [y, height] = isColumn ? [y, height] : [y + thickness, height - thickness];
  }
  return placed;
}

