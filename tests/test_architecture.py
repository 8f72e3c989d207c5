"""The package's imports run one way, and its names and messages follow the project's rules."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import mnarbench
from tests.support.docs import REPOSITORY_ROOT

PACKAGE = Path(mnarbench.__file__).parent
LAYERS = [
    "version",
    "errors",
    "_utils",
    "plugins",
    "metrics",
    "estimation",
    "io",
    "simulation",
    "learners",
    "study",
    "storage",
    "reporting",
    "evaluation",
    "benchmark",
    "training",
    "cli",
]


def get_module_name(path):
    parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


TREES = {
    get_module_name(path): ast.parse(path.read_bytes())
    for path in PACKAGE.rglob("*.py")
    if not (path.parent == PACKAGE and path.name.startswith("__"))
}


def list_imported_modules(tree):
    """The modules of the package that `tree` imports, also lazily or inside a function."""
    modules = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports must be absolute"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                modules.add(submodule if submodule in TREES else node.module)
    return modules & TREES.keys()


def get_layer_index(module):
    return LAYERS.index(module.split(".")[1])


@pytest.mark.parametrize(
    "source",
    [
        "import mnarbench.cli.options",
        "from mnarbench import cli",
        "from mnarbench.cli.options import seed_option",
        "lazy from mnarbench.cli import options",
        "def f():\n    from mnarbench import cli",
    ],
)
def test_every_form_of_import_is_detected(source):
    (module,) = list_imported_modules(ast.parse(source))
    assert LAYERS[get_layer_index(module)] == "cli"


def test_no_module_imports_a_later_layer():
    for module, tree in TREES.items():
        for imported in list_imported_modules(tree):
            assert get_layer_index(imported) <= get_layer_index(module), (module, imported)


def test_there_is_no_import_cycle():
    graph = {module: list_imported_modules(tree) - {module} for module, tree in TREES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(TREES)


def test_no_two_classes_share_a_name():
    name_counts = Counter(
        node.name
        for tree in TREES.values()
        for node in tree.body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert [name for name, count in name_counts.items() if count > 1] == []


def test_every_public_name_can_be_imported():
    assert all(getattr(mnarbench, name) is not None for name in mnarbench.__all__)


def test_no_error_spells_an_option_in_place_of_a_parameter():
    for module, tree in TREES.items():
        raises = [node for node in ast.walk(tree) if isinstance(node, ast.Raise)]
        for statement in [] if module.startswith("mnarbench.cli") else raises:
            # A whole command is meant for the shell, in Python too.
            text = re.sub(r"mnarbench \w+ --.*", "", ast.unparse(statement))
            assert not re.search(r"--[a-z]", text), (module, statement.lineno)


def test_no_test_module_imports_another():
    for path in (REPOSITORY_ROOT / "tests").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("tests"):
                assert node.module.startswith("tests.support"), path
