// Views describe elements with `h`, and `render` brings the document up to date with a description.
// - A string is only ever a text node or an attribute's value. Nothing is parsed as markup.
// - What has not changed is not touched, so focus, selection and scrolling outlive a refresh.

/**
 * Attributes, and these: `key` identifies an element among its siblings; `onclick` and the like are handlers;
 * `style` is an object; `draw(element)` is called after each render, and `dispose(element)` on removal.
 * @typedef {Record<string, unknown>} Props
 * @typedef {{tag: string, props: Props, children: (View | string)[]}} View
 * @typedef {View | string | number | false | null | undefined | Children} Child
 * @typedef {{[index: number]: Child, length: number}} Children
 * @typedef {{view: View | string, node: Element | Text, children: Mounted[]}} Mounted
 */

const SVG_TAGS = new Set(["svg", "path"]);
const NOT_ATTRIBUTES = new Set(["key", "draw", "dispose"]);

/** @type {WeakMap<Element, Mounted[]>} */
const roots = new WeakMap();
/** @type {(() => void)[]} */
const pendingDraws = [];

/**
 * @param {string} selector A tag and its classes, such as `td.number`.
 * @param {Props} props
 * @param {...Child} children
 * @returns {View}
 */
export function h(selector, props = {}, ...children) {
  const [tag = "div", ...classes] = selector.split(".");
  const names = [...classes, props.class].filter(Boolean).join(" ");
  return { tag, props: { ...props, class: names || null }, children: flatten(children) };
}

/** @param {Element} parent @param {...Child} children */
export function render(parent, ...children) {
  const focused = document.activeElement;
  roots.set(parent, patchChildren(parent, roots.get(parent) ?? [], flatten(children)));
  // An element that moves among its siblings loses the focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
  for (const draw of pendingDraws.splice(0)) draw();
}

/**
 * An absent child becomes empty text, so that its siblings keep their places when it comes and goes.
 * @param {Child} child
 * @returns {(View | string)[]}
 */
function flatten(child) {
  if (Array.isArray(child)) return child.flatMap(flatten);
  if (child === false || child === null || child === undefined) return [""];
  return [typeof child === "object" ? /** @type {View} */ (child) : String(child)];
}

/** @param {(View | string)[]} views */
function identities(views) {
  let place = 0;
  const seen = new Set();
  return views.map((view) => {
    if (typeof view === "string") return `${place++}`;
    const keyed = `${view.tag}=${view.props.key}`;
    if (view.props.key === undefined || seen.has(keyed)) return `${view.tag}@${place++}`;
    seen.add(keyed);
    return keyed;
  });
}

/** @param {Element} parent @param {Mounted[]} before @param {(View | string)[]} views @returns {Mounted[]} */
function patchChildren(parent, before, views) {
  if (before.length === 0 && views.length === 0) return before;
  const unused = new Map(identities(before.map((old) => old.view)).map((identity, at) => [identity, before[at]]));
  const matches = identities(views).map((identity) => {
    const match = unused.get(identity);
    unused.delete(identity);
    return match;
  });
  for (const old of unused.values()) if (old) remove(old);
  let next = parent.firstChild;
  return views.map((view, at) => {
    const mounted = patch(matches[at], view);
    if (mounted.node === next) next = next.nextSibling;
    else parent.insertBefore(mounted.node, next);
    return mounted;
  });
}

/** @param {Mounted | undefined} old @param {View | string} view @returns {Mounted} */
function patch(old, view) {
  if (typeof view === "string") {
    const node = old?.node ?? document.createTextNode(view);
    if (node.nodeValue !== view) node.nodeValue = view;
    return { view, node, children: [] };
  }
  const node = /** @type {HTMLElement} */ (old?.node ?? create(view.tag));
  const children = patchChildren(node, old?.children ?? [], view.children);
  const before = typeof old?.view === "object" ? old.view.props : {};
  for (const name of Object.keys({ ...before, ...view.props })) {
    if (before[name] !== view.props[name] && !NOT_ATTRIBUTES.has(name)) set(node, name, view.props[name]);
  }
  const { draw } = view.props;
  if (typeof draw === "function") pendingDraws.push(() => draw(node));
  return { view, node, children };
}

/** @param {string} tag */
function create(tag) {
  return SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

/** @param {HTMLElement} node @param {string} name @param {unknown} value */
function set(node, name, value) {
  if (name === "style") {
    node.style.cssText = "";
    for (const [property, text] of Object.entries(value ?? {})) node.style.setProperty(property, String(text));
  } else if (name === "value") {
    // What someone is typing is newer than any description.
    if (node !== document.activeElement || !(node instanceof HTMLInputElement)) Reflect.set(node, name, value ?? "");
  } else if (name === "checked" || name.startsWith("on")) Reflect.set(node, name, value);
  else if (value === null || value === undefined || value === false) node.removeAttribute(name);
  else node.setAttribute(name, value === true ? "" : String(value));
}

/** @param {Mounted} mounted */
function remove(mounted) {
  dispose(mounted);
  mounted.node.remove();
}

/** @param {Mounted} mounted */
function dispose({ view, node, children }) {
  children.forEach(dispose);
  if (typeof view === "object" && typeof view.props.dispose === "function") view.props.dispose(node);
}
