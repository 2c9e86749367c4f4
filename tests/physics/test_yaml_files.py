from pathlib import Path

import pytest

from emulators import EmulithError
from physics.yaml_files import read_yaml_document
from training.settings import read_yaml


def build_nested_aliases(template):
    """Ten levels, each of which refers ten times to the previous one."""
    levels = (
        f"a{level}: &a{level} {template.format(', '.join([f'*a{level - 1}'] * 10))}"
        for level in range(1, 11)
    )
    return "\n".join(["a0: &a0 {key: value}", *levels])


@pytest.mark.parametrize("read", [read_yaml_document, read_yaml])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (build_nested_aliases("[{}]"), "aliases expand to over"),
        (build_nested_aliases("{{<<: [{}]}}"), "aliases expand to over"),
        (f"a: &a {'x' * 9000}\nb: [{'*a, ' * 30}]", "aliases expand to over"),
        ("a: 1\nb: &b [x, *b]", r"refers to a value that contains it \(line 2\)"),
        ("&a {<<: *a}", "refers to a value that contains it"),
        ("a: " + "[" * 60 + "]" * 60, "nests more than"),
        ("a: " + "[" * 600 + "]" * 600, "nests more than"),
        ("a: {b: 1, b: 2}", "'b' appears twice"),
    ],
    ids=["lists", "merges", "scalars", "cycle", "merge-cycle", "deep", "deeper", "duplicate"],
)
def test_invalid_document_is_refused(read, text, message):
    Path("file.yaml").write_text(text)
    with pytest.raises(EmulithError, match=message):
        read("file.yaml")


def test_aliases_and_merges_are_expanded():
    Path("file.yaml").write_text("a: &a {x: NO, y: 010}\nb: {<<: *a, y: 2}\nc: [*a, *a]")
    shared = {"x": "NO", "y": "010"}
    expected = {"a": shared, "b": {"x": "NO", "y": "2"}, "c": [shared, shared]}
    assert read_yaml_document("file.yaml") == expected
