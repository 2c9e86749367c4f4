"""The one YAML reader, for configurations and region definitions."""

from pathlib import Path
from typing import Any, ClassVar

import yaml

from emulators.data.errors import EmulithError

# How many characters the expansion of aliases may add to a document.
MAX_ALIAS_CHARACTERS = 200_000
MAX_NESTING_DEPTH = 50


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text, so that region `NO` is not False, nor member `010` eight."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first_character: [
            (tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))
        ]
        for first_character, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_document(self, node: yaml.Node) -> Any:
        _check_expansion(node)
        return super().construct_document(node)


def read_yaml_document(path: str | Path) -> Any:
    """Read a YAML file without converting its scalars.

    Args:
        path: The file to read.

    Returns:
        Nested lists and dictionaries, whose scalars are text or None.

    Raises:
        EmulithError: If the YAML is invalid, has a duplicate key, or exceeds `MAX_ALIAS_CHARACTERS`
            or `MAX_NESTING_DEPTH`.
    """
    try:
        with Path(path).open("rb") as file:
            return yaml.load(file, _TextLoader)
    except (yaml.YAMLError, ValueError) as error:
        raise EmulithError(f"{path} is not valid YAML: {error}") from error
    except RecursionError:
        raise EmulithError(f"{path} nests more than {MAX_NESTING_DEPTH} levels.") from None


def _check_expansion(root: yaml.Node) -> None:
    """Check the document with its aliases expanded, visiting a bounded number of nodes."""
    visited: set[yaml.Node] = set()
    alias_characters = 0

    def visit_node(node: yaml.Node, ancestors: tuple[yaml.Node, ...]) -> None:
        nonlocal alias_characters
        if node in ancestors:
            raise _make_error("an alias refers to a value that contains it", node)
        if len(ancestors) > MAX_NESTING_DEPTH:
            raise _make_error(f"it nests more than {MAX_NESTING_DEPTH} levels", node)
        if node in visited:
            alias_characters += 1 + (len(node.value) if isinstance(node, yaml.ScalarNode) else 0)
        if alias_characters > MAX_ALIAS_CHARACTERS:
            raise _make_error(f"aliases expand to over {MAX_ALIAS_CHARACTERS:,} characters", node)
        visited.add(node)
        for child in _list_children(node):
            visit_node(child, (*ancestors, node))

    visit_node(root, ())


def _list_children(node: yaml.Node) -> list[yaml.Node]:
    """Return a sequence's items, or a mapping's keys and values. Keys must be unique."""
    if not isinstance(node, yaml.MappingNode):
        return node.value if isinstance(node, yaml.SequenceNode) else []
    keys = set()
    for key, _ in node.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in keys:
                raise _make_error(f"the key {key.value!r} appears twice", key)
            keys.add(key.value)
    return [child for pair in node.value for child in pair]


def _make_error(message: str, node: yaml.Node) -> yaml.YAMLError:
    return yaml.YAMLError(f"{message} (line {node.start_mark.line + 1}).")
