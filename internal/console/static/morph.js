// Makes a part of the page like a newer copy, and touches only what differs, so that focus, selection, scroll and typing stay.

const isElement = (node) => node.nodeType === Node.ELEMENT_NODE;

// The children of these are another script's to fill.
const fillsItself = (element) => element.hasAttribute("data-src") || element.hasAttribute("data-follow");

function alike(old, fresh) {
  return old.nodeName === fresh.nodeName && (!isElement(old) || (old.id === fresh.id && fillsItself(old) === fillsItself(fresh)));
}

function morph(old, fresh) {
  if (!isElement(old)) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.isEqualNode(fresh)) return;
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (!fillsItself(old)) morphChildren(old, fresh);
}

export function morphChildren(parent, source) {
  const wanted = new Set([...source.children].map((child) => child.id));
  const named = new Map();
  for (const child of [...parent.children].filter((child) => child.id)) {
    if (wanted.has(child.id)) named.set(child.id, child);
    else child.remove();
  }
  let next = parent.firstChild;
  for (const fresh of [...source.childNodes]) {
    // Spaces are passed over, since to move an element in their place would take its focus away.
    while (next && isElement(fresh) && !isElement(next)) next = discard(next);
    const old = named.get(fresh.id) ?? next;
    if (!old || !alike(old, fresh)) {
      parent.insertBefore(fresh, next);
      continue;
    }
    if (old === next) next = next.nextSibling;
    else if (parent.moveBefore) parent.moveBefore(old, next);
    else parent.insertBefore(old, next);
    morph(old, fresh);
  }
  while (next) next = discard(next);
}

function discard(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}
