"""The files of a study, which are read as full matrices."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mnarbench import InputError, estimate, load, simulate, sweep
from mnarbench.study.loading import load_study
from tests.support.readers import FRAME, MATRIX, PREDICTIONS, RATINGS, to_shuffled_table, write_file


def create_overrides(file, **overrides):
    scenarios = {"same": {"kind": "normal", "std": 1}}
    files = {"ratings": {"kind": "matrix", "file": file}, "scenarios": scenarios}
    return files | {"observation": {"kind": "uniform", "density": 0.5}} | overrides


def test_study_joins_long_tables_and_rejects_missing_cells(run_cli):
    full = RATINGS.clip(1)
    to_shuffled_table(full, "rating").to_csv("r.csv", sep=";", decimal=",")
    to_shuffled_table(PREDICTIONS, "prediction")[::-1].to_parquet("f.parquet")
    files = {"ratings": {"kind": "matrix", "file": "r.csv"}, "users": 4, "items": 6}
    files["scenarios"] = {"mine": {"kind": "matrix", "file": "f.parquet"}}
    world = simulate(overrides=files)
    assert (world.ratings == full).all() and (world.predictions("mine") == PREDICTIONS).all()

    np.save("gap.npy", np.where(RATINGS == 2, np.nan, 3))
    for file, message in (
        ("gap.npy", r"at \[1, 4\]: the rating .* is missing"),
        ("no.npy", "o such file"),
    ):
        with pytest.raises(InputError, match=message):
            estimate(
                overrides={"users": 4, "items": 6, "ratings": {"kind": "matrix", "file": file}}
            )


def test_study_applies_its_read_options():
    full = pd.DataFrame(MATRIX % 3).stack().rename_axis(["user", "item"]).rename("rating")
    write_file(pd.concat([full + 2, full]).to_csv())
    with pytest.raises(InputError, match=r'overrides=\{"reading.repeats": "last"\}'):
        simulate(overrides=create_overrides("log.csv"))
    for repeats, shift in ("last", 0), ("mean", 1):
        world = simulate(overrides=create_overrides("log.csv", reading={"repeats": repeats}))
        assert (world.ratings == MATRIX % 3 + shift).all()
    study = create_overrides("log.csv", reading={"repeats": "mean"})
    results = estimate(overrides=study, estimators="IPS", trials=3, results="runs")
    assert (load("runs").trials("same", "IPS") == results.trials("same", "IPS")).all()
    with pytest.raises(InputError, match="reading cannot be varied"):
        sweep(vary={"reading.repeats": ["last", "mean"]}, trials=3)


def test_study_identity_depends_on_read_options_and_directory_content():
    identities = []
    for part, read_options in (
        (FRAME, {}),
        (FRAME, {}),
        (FRAME, {"repeats": "last"}),
        (FRAME[1:], {}),
    ):
        Path("parts").mkdir(exist_ok=True)
        part.to_parquet("parts/0.parquet")
        identities.append(
            load_study(overrides=create_overrides("parts", reading=read_options)).identity
        )
    assert identities[0] == identities[1] and len(set(identities)) == 3


def test_study_copies_a_memory_mapped_matrix():
    np.save("large.npy", np.full((1500, 1500), 2.0))
    (matrix,) = load_study(overrides=create_overrides("large.npy")).matrices.values()
    np.load("large.npy", mmap_mode="r+")[:] = 5
    assert (matrix == 2).all()
