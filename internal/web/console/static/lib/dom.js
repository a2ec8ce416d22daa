// Builds and updates the page. Nothing here parses markup, so users' text can only ever be text.

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) element.setAttribute(name, value === true ? '' : String(value));
  }
  element.append(...nodes(children));
  return element;
}

/** @param {(Child | Child[])[]} children */
function nodes(children) {
  return children.flat().flatMap((child) => {
    if (child instanceof Node) return [child];
    return child || child === 0 ? [new Text(String(child))] : [];
  });
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 */
export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} K
 * @param {K} tag
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

/**
 * Makes a live part of the page equal to these children by changing only what differs, so that focus, selection
 * and scrolling survive a refresh. A node that is kept does not take the new one's listeners.
 *
 * Give each item of a list a data-key. Its element then follows it when the list changes, and stays, with the class
 * "gone", for as long as it has the focus after the item has left the list.
 * @param {Element} parent
 * @param {...(Child | Child[])} children
 */
export function show(parent, ...children) {
  const present = [...parent.childNodes], focused = present.find((node) => node.contains(document.activeElement));
  const spare = Map.groupBy(present.toReversed(), identity);
  const wanted = nodes(children).map((next) => update(spare.get(identity(next))?.pop(), next));
  if (focused instanceof Element && focused.hasAttribute('data-key') && !wanted.includes(focused)) {
    focused.classList.add('gone');
    wanted.splice(present.indexOf(focused), 0, focused);
  }
  const kept = new Set(wanted);
  for (const node of present) if (!kept.has(node)) node.remove();
  // To move a node would take the focus from it, so the others are moved around it.
  let place = parent.firstChild;
  for (const node of wanted) {
    if (node === place || node === focused) place = node.nextSibling;
    else parent.insertBefore(node, place);
  }
}

/**
 * Siblings that have the same identity stand for the same thing, in their order.
 * @param {Node} node
 */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return `${node.nodeName} ${node.getAttribute('data-key') ?? node.getAttribute('name') ?? node.ariaLabel ?? node.classList[0]}`;
}

/**
 * Returns the old node, made equal to the next one, or else the next.
 * @param {Node | undefined} old
 * @param {Node} next
 */
function update(old, next) {
  if (old?.isEqualNode(next)) return old;
  if (!(old instanceof Element && next instanceof Element)) return next;
  for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  show(old, [...next.childNodes]);
  return old;
}

/** @param {string} id an element of index.html */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}
