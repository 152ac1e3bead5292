import ast
from collections import defaultdict
from pathlib import Path

import polytask


def test_no_class_name_is_defined_twice():
    """A leading underscore does not make a name another one."""
    root, places = Path(polytask.__file__).parent, defaultdict(list)
    for path in root.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append(str(path.relative_to(root)))
    assert {name: files for name, files in places.items() if len(files) > 1} == {}
