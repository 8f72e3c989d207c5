"""Sweeps: their points, the work that points share, and which sweep a report shows."""

import gc
import json
import weakref
from itertools import batched

import numpy as np
import pytest

import mnarbench
from mnarbench.simulation import masks
from tests.support.commands import SMALL_OPTIONS, SMALL_OVERRIDES


@pytest.mark.parametrize(
    "vary",
    [
        {"propensity.beta": [0, 0.7], "observation.alpha": [0.5, 0.9]},
        {"propensity.kind": ["exact", "noise"], "imputation.kind": ["bins", "oracle"]},
        {"estimators.NCIS.cap": [5, float("inf")], "users": [50, 70]},
        {"seed": [1, 2], "loss": ["mse", "mae"]},
    ],
)
def test_point_equals_the_run_with_its_settings(vary):
    options = {"scenarios": ["Rot", "Skew"], "trials": 12}
    records = mnarbench.sweep(vary=vary, overrides=SMALL_OVERRIDES, **options).estimates()
    records_per_point = 2 * 7
    assert len(records) == 4 * records_per_point
    for point_records in batched(records, records_per_point, strict=True):
        overrides = SMALL_OVERRIDES | point_records[0].settings
        expected = mnarbench.estimate(overrides=overrides, **options).estimates()
        assert [record.mean for record in point_records] == [record.mean for record in expected]


def test_masks_are_drawn_once_for_keys_that_do_not_affect_them(monkeypatch):
    stream_names = []
    create_bit_generator = masks.create_bit_generator

    def record_stream(seed, stream_name, *stream_keys):
        stream_names.append(stream_name)
        return create_bit_generator(seed, stream_name, *stream_keys)

    monkeypatch.setattr(masks, "create_bit_generator", record_stream)
    vary = {"propensity.beta": [0, 0.5, 1], "observation.alpha": [0.5, 0.9]}
    mnarbench.sweep(vary=vary, overrides=SMALL_OVERRIDES, scenarios="Skew", trials=50, jobs=1)
    # Each block of masks opens the stream "places" once. Only alpha affects the masks.
    assert stream_names.count("places") == 2


def test_report_shows_the_latest_command_and_keeps_the_earlier_ones(run_cli, caplog):
    def list_reported_betas(*options):
        records = json.loads(run_cli("report", "--format", "json", *options))["estimates"]
        return sorted({record["settings"].get("propensity.beta") for record in records})

    run_cli("estimate", *SMALL_OPTIONS, "--trials", 5)
    run_cli("sweep", "--vary", "propensity.beta=0,.25,1", "--trials", 5)
    assert list_reported_betas() == [0, 0.25, 1]
    assert list_reported_betas("--no-sweep") == [None]

    run_cli("sweep", "--vary", "propensity.beta=1.0,1,0", "--trials", 5)
    assert "already stored" in caplog.text
    run_cli("estimate", "--trials", 6)
    assert list_reported_betas() == [None]
    assert list_reported_betas("--sweep") == [0, 1]


def test_sweep_frees_finished_worlds_without_the_garbage_collector(monkeypatch):
    sampler_references = []
    live_counts = []
    initialize_sampler = masks.MaskSampler.__init__

    def track_sampler(sampler, *arguments, **keywords):
        sampler_references.append(weakref.ref(sampler))
        initialize_sampler(sampler, *arguments, **keywords)

    def count_live_samplers(_progress):
        live_counts.append(sum(reference() is not None for reference in sampler_references))

    monkeypatch.setattr(masks.MaskSampler, "__init__", track_sampler)
    gc.disable()
    try:
        mnarbench.sweep(
            vary={"observation.alpha": np.linspace(0.6, 1, 8)},
            overrides=SMALL_OVERRIDES | {"observation.kind": "popularity"},
            scenarios="Skew",
            trials=2,
            jobs=1,
            progress=count_live_samplers,
        )
    finally:
        gc.enable()
    assert len(sampler_references) >= 8
    assert max(live_counts) <= 2
