"""A stored number is shown only if a fresh directory would give it, or else with a warning."""

import json
import os
import pickle
import random
import struct
import sys
import zipfile
from contextlib import suppress
from pathlib import Path
from types import ModuleType

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mnarbench
from mnarbench.benchmark.store.shards import read_shard
from mnarbench.storage.envelope import InvalidFileError, encode_envelope
from mnarbench.study.loading import list_shipped_studies
from tests.support.commands import SMALL_OPTIONS, SMALL_OVERRIDES
from tests.support.workers import run_plugins_on_threads

ESTIMATORS = """
import configparser, os, pickle
from numpy import loadtxt as lt
import pyarrow.parquet

CONFIG = configparser.ConfigParser()
CONFIG.read("config")

def read_settings():
    with open("state." + "pickle", "rb") as file:
        state = pickle.load(file)
    return [
        CONFIG.getint("main", "value"),
        float(lt(os.path.join(os.curdir, "offset" + ".txt"))),
        int(os.environ.get("MNARBENCH_TEST_" + "value".upper())),
        pyarrow.parquet.read_table("table")["value"][0].as_py(),
        state,
    ]
def f(sample, scale=1):
    import helper
    return scale * helper.FACTOR * sample.error.mean() + {} + OFFSET
def g(sample):
    return float(lt("offset.txt")) + sample.rating.mean()
OFFSET = sum(value * 3**index for index, value in enumerate(read_settings()))
"""


def write_parquet_directory(value):
    Path("table").mkdir(exist_ok=True)
    pq.write_table(pa.table({"value": [value]}), "table/part.parquet")


def write_matrix(name, seed):
    np.save(name, np.random.default_rng(seed).uniform(1, 5, tuple(SMALL_OVERRIDES.values())))


def write_study(betas):
    study = list_shipped_studies()["wang2019"].read_text(encoding="utf-8").partition("\n[sweep]")[0]
    Path("s.toml").write_text(f'{study}\n[sweep]\n"propensity.beta" = {betas}\n', encoding="utf-8")


EDITS = {
    "e.py": lambda n: Path("e.py").write_text(ESTIMATORS.format(n)),
    "helper.py": lambda n: Path("helper.py").write_text(f"FACTOR = {n + 1}"),
    "offset.txt": lambda n: Path("offset.txt").write_text(str(n)),
    "config": lambda n: Path("config").write_text(f"[main]\nvalue = {n}"),
    "environment": lambda n: os.environ.update(MNARBENCH_TEST_VALUE=str(n)),
    "table": write_parquet_directory,
    "state.pickle": lambda n: Path("state.pickle").write_bytes(pickle.dumps(n)),
    "a.npy": lambda n: write_matrix("a.npy", n),
    "b.npy": lambda n: write_matrix("b.npy", 10 + n),
    "s.toml": lambda n: write_study([0, (n + 1) / 4]),
}
OPTIONS = {
    "study": "s.toml",
    "overrides": SMALL_OVERRIDES
    | {
        "scenarios.M": {"kind": "matrix", "file": "a.npy"},
        "estimators": {"IPS": {}, "ours": {"function": "e.py:f"}},
    },
    "scenarios": ["Rot", "M"],
}
GRIDS = [
    None,
    {},
    {"scenarios.M.file": ["a.npy", "b.npy"]},
    {"estimators.ours.function": ["e.py:f", "e.py:g"]},
    {"estimators.ours.parameters.scale": [1, 2]},
]


@pytest.fixture(autouse=True)
def inputs(empty_working_directory, monkeypatch):
    monkeypatch.setenv("MNARBENCH_TEST_VALUE", "0")
    for edit in EDITS.values():
        edit(0)
    run_plugins_on_threads(monkeypatch)


def get_numbers(results):
    return json.loads(results.report("json")) | {"run": None}, "".join(results.report_trials())


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, len(GRIDS)))]
)
def test_after_any_edits_commands_and_interruptions_the_report_is_that_of_a_fresh_directory(seed):
    rng, trials = random.Random(seed), 3

    def interrupt_at_random(done):
        if rng.random() < 0.5:
            raise KeyboardInterrupt

    # Each file is edited twice, and with few values an edit is often undone.
    for step, name in enumerate(rng.sample([*EDITS] * 2, 2 * len(EDITS))):
        EDITS[name](rng.randrange(3))
        if (stored := sorted(Path().glob("results/*/_*/*"))) and rng.random() < 0.3:
            path = rng.choice(stored)
            path.write_bytes(path.read_bytes()[: rng.randrange(200)])
        trials += rng.randrange(2)
        options = OPTIONS | {"vary": GRIDS[seed], "trials": trials, "jobs": rng.randint(1, 2)}
        for _ in range(rng.randrange(3)):
            others = [{"vary": rng.choice(GRIDS)}, {"scenarios": "M"}, {"estimators": "ours"}, {}]
            with suppress(KeyboardInterrupt):
                other = options | rng.choice(others) | {"resume": rng.random() < 0.5}
                mnarbench.estimate(results="results", progress=interrupt_at_random, **other)
        if rng.random() < 0.7:
            returned = mnarbench.estimate(results="results", resume=rng.random() < 0.7, **options)
            expected = get_numbers(mnarbench.estimate(results=f"fresh{step}", **options))
            assert get_numbers(mnarbench.load()) == expected and get_numbers(returned) == expected


def test_each_point_of_a_sweep_has_its_own_version_of_an_estimator():
    results = mnarbench.estimate(vary=GRIDS[3], trials=3, **OPTIONS)
    assert len([row for row in results.estimates() if row.estimator == "ours"]) == 4


def test_other_parameters_under_the_same_name_are_other_trials():
    low, high = (
        mnarbench.estimate(
            estimators={"mine": f"e.py:f(scale={scale})"}, trials=3, results="results", **OPTIONS
        ).trials("Rot", "mine")
        for scale in (2, 500)
    )
    assert high == pytest.approx(250 * low)


@pytest.mark.parametrize(
    ("file", "vary"),
    [("helper.py", None), ("a.npy", None), ("b.npy", GRIDS[2]), ("s.toml", {})],
)
def test_a_report_names_an_input_that_was_edited_since(run_cli, caplog, file, vary):
    def collect_warnings():
        caplog.clear()
        run_cli("report")
        return [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]

    for version in 0, 1:
        mnarbench.estimate(vary=vary, trials=2, results="results", **OPTIONS)
        assert not collect_warnings()
        EDITS[file](version + 1)
        (warning,) = collect_warnings()
        assert f"{file} has changed" in warning


def test_an_edit_that_changes_no_number_is_not_warned_of_once_the_command_is_repeated(caplog):
    for comment in "# first", "# second":
        Path("script.py").write_text(f"def mine(sample):\n    return 1\n{comment}")
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(sys.modules, "script", script := ModuleType("script"))
            script.__file__ = str(Path("script.py").absolute())
            exec(Path("script.py").read_text(), vars(script))
            mnarbench.estimate(estimators=script.mine, trials=2, results="results", **OPTIONS)
    assert "has changed" not in caplog.text
    Path("script.py").write_text("")
    assert mnarbench.load() and "script.py has changed" in caplog.text


def test_a_report_of_a_named_study_says_that_its_sweep_table_was_edited(caplog):
    mnarbench.sweep(trials=2, results="results", **OPTIONS)
    EDITS["s.toml"](1)
    mnarbench.load(**OPTIONS)
    assert "s.toml has changed" in caplog.text


def test_no_flipped_bit_in_a_file_of_trials_is_read_as_data():
    options = {"overrides": SMALL_OVERRIDES, "scenarios": "Rot", "estimators": "IPS", "jobs": 1}
    # Long enough that NumPy's own reading would stop short of the checksum.
    mnarbench.estimate(trials=2000, results="results", **options)
    path = min(Path().glob("results/*/_trials/*"))
    run, intact = path.parts[1].rpartition("-")[2], path.read_bytes()
    (expected,) = read_shard(path, run)
    start = zipfile.ZipFile(path).getinfo("estimate.npy").header_offset
    start += 30 + sum(struct.unpack("<HH", intact[start + 26 : start + 30]))
    refused = 0
    for byte in [*range(start, start + 130), *range(len(intact) - 250, len(intact))]:
        for bit in 0, 4:
            path.write_bytes(intact[:byte] + bytes([intact[byte] ^ 1 << bit]) + intact[byte + 1 :])
            try:
                (chunk,) = read_shard(path, run)
                assert np.array_equal(chunk.estimate, expected.estimate)
            except InvalidFileError:
                refused += 1
    assert refused >= 260


def test_a_changed_digit_in_the_stored_settings_is_noticed(run_cli):
    run_cli("estimate", *SMALL_OPTIONS, "--trials", 2)
    (path,) = Path().glob("results/*/run.json")
    path.write_bytes(path.read_bytes().replace(b'"users": 120', b'"users": 121', 1))
    assert "run.json is damaged" in run_cli("report", code=2)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_run_whose_theory_overflows_can_be_read_back(caplog):
    overrides = SMALL_OVERRIDES | {"propensity.kind": "noise", "propensity.sigma": 50}
    results = mnarbench.estimate(overrides=overrides, scenarios="Rot", trials=3, results="results")
    assert list(mnarbench.load().report_trials()) == list(results.report_trials())
    assert "Skipped" not in caplog.text


def test_what_could_not_be_read_back_is_not_written():
    with pytest.raises(mnarbench.InputError, match="cannot be stored"):
        encode_envelope(msgspec.defstruct("Total", [("value", float)])(np.inf), "run", Path())
