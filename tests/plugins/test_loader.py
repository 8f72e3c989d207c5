"""Each plug-in runs with its own modules, in this process and in others."""

import gc
import importlib
import os
import pickle
import subprocess
import sys
import threading
import weakref
from dataclasses import replace
from pathlib import Path

import pytest

import mnarbench
from mnarbench.plugins.plugin import Plugin, PluginError
from tests.support.commands import SMALL_OVERRIDES
from tests.support.workers import run_plugins_on_threads

LATE_IMPORT = "def f():\n    import helper\n    return helper.X\n"
RUN_PICKLED = "import pickle; print(*(p.call_function() for p in pickle.load(sys.stdin.buffer)))"


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def run_in_subprocess(code, stdin=b"", **environment):
    process = subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path = {sys.path}\n{code}"],
        input=stdin,
        capture_output=True,
        env=os.environ | environment,
    )
    assert process.returncode == 0, process.stderr.decode()
    return process.stdout.decode().split()


@pytest.fixture
def library_directory(monkeypatch, tmp_path):
    """Puts lib/ on `sys.path`, and unloads its modules after the test."""
    (tmp_path / "lib").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "lib")
    yield
    for path in (tmp_path / "lib").iterdir():
        sys.modules.pop(path.stem, None)


def test_parameters_belong_to_the_signature():
    write_files({"e.py": "def f(cap=0, floor=0):\n    return cap\n"})
    low = Plugin.load("e.py:f", {"cap": 2})
    high = Plugin.load("e.py:f", {"cap": 500})
    assert len({low, high, Plugin.load("e.py:f", {"cap": 2}), Plugin.load("e.py:f")}) == 3
    assert replace(low, parameters={"cap": 500}).signature == high.signature
    assert (low.call_function(), high.call_function(), high.call_function(cap=3)) == (2, 500, 3)


@pytest.mark.parametrize(
    ("source", "dependency"),
    [
        (LATE_IMPORT, "a/helper.py"),
        (LATE_IMPORT, "lib/helper.py"),
        ("from pkg.deep import X\ndef f(): return X", "a/pkg/values.py"),
        ("import bare.values\ndef f(): return bare.values.X", "a/bare/values.py"),
        ("lazy import helper\ndef f(): return helper.X", "a/helper.py"),
        ("lazy from helper import X\ndef f(): return X", "lib/helper.py"),
    ],
)
def test_editing_an_imported_module_changes_the_signature(source, dependency, library_directory):
    write_files(
        {"a/e.py": source, "a/pkg/__init__.py": "", "a/pkg/deep.py": "from .values import X"}
    )
    signatures = []
    for value in 1, 2, 1:
        write_files({dependency: f"X = {value}"})
        plugin = Plugin.load("a/e.py:f")
        assert plugin.call_function() == value
        assert str(Path(dependency).absolute()) in plugin.source_digests
        signatures.append(plugin.signature)
    assert signatures[0] == signatures[2] != signatures[1]


def test_module_level_code_runs_again_for_each_load():
    write_files({"e.py": "X = int(open('x.txt').read())\ndef f(): return X"})
    plugins = []
    for value in 1, 2:
        write_files({"x.txt": str(value)})
        plugins.append(Plugin.load("e.py:f"))
    assert [plugin.call_function() for plugin in plugins] == [1, 2]


@pytest.mark.parametrize("source", [LATE_IMPORT, "lazy from helper import X\ndef f(): return X"])
def test_each_plugin_has_its_own_helper_here_and_in_another_process(source):
    write_files(
        {"a/e.py": source, "a/helper.py": "X = 1", "b/e.py": source, "b/helper.py": "X = 2"}
    )
    plugins = [Plugin.load("a/e.py:f"), Plugin.load("b/e.py:f")]
    write_files({"a/helper.py": "X = 3"})
    plugins.append(Plugin.load("a/e.py:f"))
    assert [plugin.call_function() for plugin in plugins * 2] == [1, 2, 3] * 2
    assert "helper" not in sys.modules
    assert run_in_subprocess(RUN_PICKLED, pickle.dumps(plugins)) == ["1", "2", "3"]


def test_each_plugin_gets_the_helper_on_the_search_path_that_it_sets(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    source = "import sys\nsys.path.insert(0, __file__[:-4] + 'lib')\n" + LATE_IMPORT
    write_files(
        {"a/e.py": source, "a/lib/helper.py": "X = 1", "b/e.py": source, "b/lib/helper.py": "X = 2"}
    )
    plugins = [Plugin.load("a/e.py:f"), Plugin.load("b/e.py:f")]
    assert [plugin.call_function() for plugin in plugins] == [1, 2]
    assert plugins[0].signature != plugins[1].signature


def test_a_file_may_have_the_name_of_a_module_that_it_imports_and_define_classes():
    source = "import dataclasses, pickle, random\n@dataclasses.dataclass\nclass C:\n    x: 'int'\n"
    source += "f = lambda: pickle.loads(pickle.dumps(C(random.randint(4, 4)))).x"
    write_files({"random.py": source})
    assert Plugin.load("random.py:f").call_function() == 4


@pytest.mark.parametrize(("keyword", "mode"), [("lazy ", "normal"), ("", "all")])
def test_the_function_may_be_imported_lazily_from_another_file(keyword, mode):
    write_files({"e.py": f"{keyword}from g import f", "g.py": "def f(): return 7"})
    code = (
        "from mnarbench.plugins.plugin import Plugin; print(Plugin.load('e.py:f').call_function())"
    )
    assert run_in_subprocess(code, PYTHON_LAZY_IMPORTS=mode) == ["7"]


def test_an_error_in_a_lazily_imported_file_names_its_line():
    write_files({"e.py": "lazy from g import f", "g.py": "\n1 / 0"})
    with pytest.raises(PluginError, match=r"g.py, line 2: ZeroDivisionError"):
        Plugin.load("e.py:f")


def test_data_that_a_plugin_loads_on_import_is_freed_after_the_command(monkeypatch):
    run_plugins_on_threads(monkeypatch)
    references = []
    monkeypatch.setattr(sys, "test_references", references, raising=False)
    source = "import sys, weakref, numpy\nDATA = numpy.ones(9)\n"
    source += "sys.__dict__.get('test_references', []).append(weakref.ref(DATA))\nf = lambda s: 1"
    write_files({"e.py": source})
    results = mnarbench.estimate(
        overrides=SMALL_OVERRIDES, scenarios="Rot", estimators="e.py:f", trials=2
    )
    for _ in range(2):  # The first pass unloads the modules, and the second collects them.
        gc.collect()
    assert results and list(map(weakref.ref.__call__, references)) == [None]


SCRIPT = """
import dataclasses, helper
lazy import fractions
lazy from statistics import mean
@dataclasses.dataclass
class Scale:
    by: float
    def __call__(self, x): return self.by * x
double = Scale(2)
def f(): return double(helper.get_weight()) + mean([fractions.Fraction(1), 3])
"""


def test_a_function_from_python_is_sent_with_its_current_values(library_directory):
    write_files({"lib/script.py": SCRIPT, "lib/helper.py": "CAP = 1\ndef get_weight(): return CAP"})
    script = importlib.import_module("script")
    script.helper.CAP = 5
    script.double.by = 3
    # The other process could import both modules, and would then find their initial values.
    assert run_in_subprocess(RUN_PICKLED, pickle.dumps([Plugin.load(script.f)])) == ["17"]


def test_a_function_that_cannot_be_pickled_is_refused_for_a_worker():
    lock = threading.Lock()
    plugin = Plugin.load(lambda: 1 - lock.locked())
    assert plugin.call_function() == 1
    with pytest.raises(PluginError, match="cannot be sent to a worker"):
        pickle.dumps(plugin)


def test_a_function_that_no_estimator_calls_is_not_imported():
    write_files({"e.py": "open('imported', 'w').close()\nf = lambda s: (s.error, 0)"})
    overrides = SMALL_OVERRIDES | {
        "imputation.function": "e.py:f",
        "estimators.g.function": "e.py:f",
    }
    assert mnarbench.estimate(overrides=overrides, scenarios="Rot", estimators="IPS", trials=2)
    assert not Path("imported").exists()


@pytest.mark.parametrize("command", ["estimate", "train"])
def test_an_unknown_parameter_of_a_built_in_is_named_though_its_value_is_a_file(run_cli, command):
    option = {"estimate": "--estimator=DR(typo=ours.py:f)", "train": "--model=MF(typo=ours.py:f)"}
    stderr = run_cli(command, "--set", "users=40", "--set", "items=30", option[command], code=2)
    assert "unknown" in stderr and "typo" in stderr
