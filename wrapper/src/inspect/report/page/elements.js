// Names come from the inspected file. They only ever enter the page as text, through `element`.

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function button(text, onclick) {
  return Object.assign(element("button", "", text), { onclick });
}

// A megabyte is a million bytes.
function bytes(size) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(size, 1)) / 3));
  return power ? `${(size / 1000 ** power).toFixed(1)} ${" kMG"[power]}B` : `${Math.round(size)} B`;
}

const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const total = (items, size = (item) => item.size) => items.reduce((sum, item) => sum + size(item), 0);

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    const name = key(item);
    if (!groups.has(name)) groups.set(name, []);
    groups.get(name).push(item);
  }
  return groups;
}
