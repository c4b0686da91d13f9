// Views are functions that return elements. Strings become text nodes and are never parsed as HTML.

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...flattenChildren(children));
  return element;
}

const flattenChildren = (children) => children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");

export const h = (tag, attributes = {}, ...children) => populateElement(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// patchChildren makes minimal DOM changes, to preserve focus, selection and scroll position.
// A child with a data-key keeps its element when siblings are added or removed.
export function patchChildren(parent, ...children) {
  const newChildren = flattenChildren(children);
  const childrenByKey = new Map([...parent.children].filter(getKey).map((child) => [getKey(child), child]));
  const keys = new Set(newChildren.map(getKey));
  for (const [key, child] of childrenByKey) if (!keys.has(key)) child.remove();
  let cursor = parent.firstChild;
  for (const newNode of newChildren) {
    const oldNode = getKey(newNode) ? childrenByKey.get(getKey(newNode)) : !getKey(cursor) && cursor;
    if (!oldNode || oldNode.nodeName !== newNode.nodeName) {
      parent.insertBefore(newNode, cursor);
      continue;
    }
    if (oldNode === cursor) cursor = cursor.nextSibling;
    else parent.insertBefore(oldNode, cursor);
    patchNode(oldNode, newNode);
  }
  while (cursor) {
    const obsolete = cursor;
    cursor = cursor.nextSibling;
    obsolete.remove();
  }
}

const getKey = (node) => node?.dataset?.key;

function patchNode(oldNode, newNode) {
  if (oldNode.nodeType === Node.TEXT_NODE) {
    if (oldNode.data !== newNode.data) oldNode.data = newNode.data;
    return;
  }
  for (const { name } of [...oldNode.attributes]) if (!newNode.hasAttribute(name) && name !== "open") oldNode.removeAttribute(name);
  for (const { name, value } of newNode.attributes) if (oldNode.getAttribute(name) !== value) oldNode.setAttribute(name, value);
  for (const handler of ["onclick", "oninput", "onsubmit"]) oldNode[handler] = newNode[handler];
  patchChildren(oldNode, [...newNode.childNodes]);
}
