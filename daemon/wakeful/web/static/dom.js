// Describes elements, and brings the page in line with a description.
// A string only ever becomes a text node, so nothing that a stranger wrote can become markup.
// Elements that stay are kept, with their focus, their selection and what was typed into them.

const SVG = "http://www.w3.org/2000/svg";
const drawn = new WeakMap();

class Description {} // which no value from the API can pass for

/** h("a.row", { href }, ...children). A child that is false, null or "" is left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const isProps = rest[0]?.constructor === Object;
  const { key, class: more, ...props } = isProps ? rest.shift() : {};
  if (classes.length || more) props.class = [...classes, more].filter(Boolean).join(" ");
  return Object.assign(new Description(), { tag: tag || "div", key, props, children: flat(rest) });
}

const flat = (children) =>
  [children].flat(Infinity).filter(Boolean).map((each) => (each instanceof Description ? each : `${each}`));

export function draw(parent, children) {
  const wanted = flat(children);
  if (!parent.firstChild) {
    for (const each of wanted) parent.append(update(create(each, parent), each));
    return;
  }
  const keys = new Set(wanted.map((each) => each.key));
  const keyed = new Map();
  const unkeyed = [];
  for (const node of [...parent.childNodes]) {
    const key = drawn.get(node)?.key;
    if (key === undefined) unkeyed.push(node);
    else if (keys.has(key) && !keyed.has(key)) keyed.set(key, node);
    else node.remove();
  }
  const nodes = wanted.map((each) => {
    const old = each.key === undefined ? take(unkeyed, each) : keyed.get(each.key);
    keyed.delete(each.key);
    return update(old ?? create(each, parent), each);
  });
  for (const node of unkeyed) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** Takes out the first node of the same kind. */
function take(nodes, wanted) {
  const kind = (each) => each.tag && each.tag + each.props.class?.split(" ")[0];
  const at = nodes.findIndex((node) => kind(drawn.get(node)) === kind(wanted));
  return at < 0 ? null : nodes.splice(at, 1)[0];
}

function create({ tag }, parent) {
  if (!tag) return document.createTextNode("");
  const isSvg = tag === "svg" || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

function update(node, wanted) {
  const before = drawn.get(node);
  if (before === wanted) return node;
  drawn.set(node, wanted);
  if (!wanted.tag) {
    node.data = wanted;
    return node;
  }
  for (const name in before ? { ...before.props, ...wanted.props } : wanted.props) {
    if (wanted.props[name] !== before?.props[name]) set(node, name, wanted.props[name]);
  }
  draw(node, wanted.children);
  return node;
}

function set(node, name, value) {
  if (name.startsWith("on")) node[name] = value ?? null;
  else if (name.startsWith("--")) node.style.setProperty(name, value ?? "");
  else if ([null, undefined, false].includes(value)) node.removeAttribute(name);
  else node.setAttribute(name, value === true ? "" : value);
}
