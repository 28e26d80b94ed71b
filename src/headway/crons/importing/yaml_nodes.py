"""Edits YAML as nodes, so that every other value is written back just as it was spelled."""

import copy
from collections.abc import Sequence
from typing import Any

import yaml


def value(node: yaml.Node) -> Any:
    return yaml.safe_load(text(node))


def text(node: yaml.Node) -> str:
    written = yaml.serialize(node, Dumper=yaml.SafeDumper, allow_unicode=True, width=10**6)
    return written.rstrip("\n")


def own_child(node: yaml.Node, key: str) -> yaml.Node | None:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return next((child for name, child in reversed(pairs) if name.value == key), None)


def _child(node: yaml.Node, key: str) -> yaml.Node | None:
    """Also one that a merge key brings in."""
    merged = own_child(node, "<<")
    sources = merged.value if isinstance(merged, yaml.SequenceNode) else filter(None, [merged])
    return own_child(node, key) or next(filter(None, (_child(s, key) for s in sources)), None)


def _put(node: yaml.Node, key: str, child: yaml.Node) -> None:
    if own_child(node, key):
        node.value = [(name, child if name.value == key else old) for name, old in node.value]
    else:
        node.value = [*node.value, (yaml.compose(key, yaml.SafeLoader), child)]


def edit(node: yaml.Node, *path: str | int) -> yaml.Node:
    """What is at that path, as a copy that is safe to change: an alias may share the original."""
    for step in path:
        child: Any = copy.copy(node.value[step] if isinstance(step, int) else _child(node, step))
        if isinstance(step, int):
            node.value = [*node.value[:step], child, *node.value[step + 1 :]]
        else:
            _put(node, step, child)
        node = child
    return node


def prepend(node: yaml.Node, key: str, items: Sequence[object]) -> None:
    new: Any = yaml.compose(yaml.safe_dump(items), yaml.SafeLoader)
    if isinstance(old := _child(node, key), yaml.SequenceNode):
        new.value, new.flow_style = [*new.value, *map(copy.copy, old.value)], old.flow_style
    _put(node, key, new)


def remove(node: yaml.Node, *keys: str) -> None:
    node.value = [(name, child) for name, child in node.value if name.value not in keys]
