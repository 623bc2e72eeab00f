"""Parses a suite's YAML as plain data, and refuses a small file that stands for an enormous one."""

from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from oodbench.errors import InputError, one_line

MAX_VALUES = 50_000
MAX_CHARACTERS = 2_000_000
MAX_NESTING = 64


def parse_yaml(text: str | bytes, label: str) -> Any:
    """YAML 1.2: `1e-3` is a number, a repeated key is an error, and no tag runs code."""
    yaml = YAML(typ="safe", pure=True)
    try:
        if (tree := yaml.compose(text)) is None:
            return None
        _check_size(tree, label)  # first, since merge keys copy what they name
        return yaml.constructor.construct_document(tree)
    except RecursionError:
        raise InputError(f"{label}: a suite may be nested at most {MAX_NESTING} deep") from None
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or error
        raise InputError(f"{label}{place}: not valid YAML: {one_line(problem):.300}") from None


def _check_size(tree: Node, label: str) -> None:
    """An alias counts in full each time that it is used."""
    nodes, characters = [(tree, 0)], 0
    for node, depth in nodes:
        if isinstance(node, ScalarNode):
            characters += len(node.value)
        elif isinstance(node, MappingNode):
            for key, value in node.value:
                plain = isinstance(key, ScalarNode)
                characters += len(key.value) if plain else 0
                nodes += [(each, depth + 1) for each in ([value] if plain else [key, value])]
        else:
            nodes += [(each, depth + 1) for each in node.value]
        for found, limit, rule in (
            (len(nodes), MAX_VALUES, "hold at most {:,} values"),
            (characters, MAX_CHARACTERS, "hold at most {:,} characters"),
            (depth, MAX_NESTING, "be nested at most {:,} deep"),
        ):
            if found > limit:
                raise InputError(
                    f"{label}: a suite may {rule.format(limit)}, with aliases expanded"
                )
