"""`open_atomic` is the only way in which the package writes an output."""

import ast
from pathlib import Path

import mnarbench


def is_write_operation(node):
    if isinstance(node, ast.Attribute):
        return node.attr in ("write_text", "write_bytes")
    return isinstance(node, ast.Constant) and node.value in ("wb", "ab", "xb")


def test_only_one_module_opens_files_for_writing():
    writing_modules = set()
    for path in Path(mnarbench.__file__).parent.rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_bytes()))
        if any(map(is_write_operation, nodes)):
            writing_modules.add(path.name)
    # The kernel cache extracts its entries into a temporary directory.
    assert writing_modules - {"kernel_cache.py"} == {"files.py"}
