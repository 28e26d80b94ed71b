// Makes an element look like a newer copy of itself, changing only what differs. Focus, selection,
// scroll positions, open <details> and typed text therefore survive.

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue && !isSelected(old)) old.nodeValue = fresh.nodeValue;
  } else if (!old.hasAttribute("data-keep") && !old.isEqualNode(fresh)) {
    copyAttributes(old, fresh);
    morphChildren(old, fresh);
  }
}

function copyAttributes(old, fresh) {
  for (const { name } of [...old.attributes]) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

function morphChildren(parent, fresh) {
  const unused = new Map();
  for (const node of parent.childNodes) {
    if (!unused.has(keyOf(node))) unused.set(keyOf(node), []);
    unused.get(keyOf(node)).push(node);
  }
  const wanted = [...fresh.childNodes].map((node) => {
    const match = unused.get(keyOf(node))?.shift();
    if (match) morph(match, node);
    return match ?? node;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  arrange(parent, wanted);
}

// A node that is moved loses focus and selection, so the others move round the one in use.
function arrange(parent, wanted) {
  const inUse = [document.activeElement, getSelection().anchorNode];
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next || inUse.some((used) => node.contains(used))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function keyOf(node) {
  return `${node.nodeName} ${node.id || node.dataset?.key || ""}`;
}

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}
