"""What the import contracts in pyproject.toml cannot see."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_only_the_command_line_names_a_flag():
    library = [
        path
        for package in ("gaussianize", "fewshot")
        for path in (ROOT / package).rglob("*.py")
        if "cli" not in path.relative_to(ROOT).parts
    ]
    named = [
        f"{path.name}: {node.value}"
        for path in library
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Constant) and re.search(r"(^|[\s(`])--[a-z]", str(node.value))
    ]
    assert len(library) > 100
    assert named == []
