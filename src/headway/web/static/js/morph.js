// Makes an element look like a newer copy of itself, changing only what differs. Focus, selection,
// scroll positions, open <details> and typed text therefore survive. Selected text that is out of
// date stays as it is, and its element is marked data-paused.

export function morph(old, fresh) {
  // Read once: after every change, asking for the selection makes the browser lay the page out.
  const selection = getSelection();
  const reader = {
    selected: selection.isCollapsed ? null : selection.getRangeAt(0),
    uses: [document.activeElement, selection.anchorNode],
  };
  morphNode(old, fresh, reader);
}

function morphNode(old, fresh, reader) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (reader.selected?.intersectsNode(old)) old.parentElement.dataset.paused = "";
    else old.nodeValue = fresh.nodeValue;
  } else if (!old.hasAttribute("data-keep")) {
    copyAttributes(old, fresh);
    morphChildren(old, fresh, reader);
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

function morphChildren(parent, fresh, reader) {
  const unused = new Map();
  for (const node of parent.childNodes) {
    if (!unused.has(keyOf(node))) unused.set(keyOf(node), []);
    unused.get(keyOf(node)).push(node);
  }
  const wanted = [...fresh.childNodes].map((node) => {
    const match = unused.get(keyOf(node))?.shift();
    if (match) morphNode(match, node, reader);
    return match ?? node;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  arrange(parent, wanted, reader.uses);
}

// A node that is moved loses focus and selection, so the others move round the one in use.
function arrange(parent, wanted, inUse) {
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next || inUse.some((used) => node.contains(used))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function keyOf(node) {
  return `${node.nodeName} ${node.id || node.dataset?.key || ""}`;
}
