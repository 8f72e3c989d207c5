"""The models that a sweep's caption names, and long labels in figures."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import mnarbench
from mnarbench.reporting import images
from tests.support.commands import SMALL_OVERRIDES

LONG_NAMES = [
    f"DR(propensity=mix(beta=0.{digit}), imputation=steck(omega=0.5, gamma=3))"
    for digit in "123456"
]


def test_caption_names_the_models_that_the_variants_of_a_group_share():
    worlds = {
        "a": {"group": "fixed", "propensity.kind": "exact"},
        "b": {"group": "varied"},
        "c": {"group": "varied", "propensity.beta": 0.1},
    }
    results = mnarbench.sweep(
        vary={"world": list(worlds)},
        overrides=SMALL_OVERRIDES | {"worlds": worlds, "imputation.kind": "none"},
        scenarios="One",
        estimators=["IPS", "IPS(propensity=uniform)"],
        trials=2,
    )
    _, fixed, varied = " ".join(results.report().split()).split("by default ")
    assert fixed.startswith("propensity exact and imputation none")
    assert varied.startswith("propensity as the sweep sets it and imputation none")


@pytest.mark.parametrize("vary", [None, {"users": [60, 70], "items": [40, 50]}])
def test_long_estimator_names_overlap_no_plot(monkeypatch, vary):
    options = {
        "overrides": SMALL_OVERRIDES | {"shared_masks": True},
        "scenarios": ["One", "Four"],
        "estimators": LONG_NAMES,
        "trials": 10,
    }
    results = mnarbench.sweep(vary=vary, **options) if vary else mnarbench.estimate(**options)
    figures = []

    def record_figure(figure, image_format):
        if image_format == "png":
            figures.append(figure)
        return b""

    monkeypatch.setattr(images, "_encode_figure", record_figure)
    results.figures(Path("figures"))
    assert len(figures) >= 3
    for figure in figures:
        plot = figure.axes[0].get_window_extent()
        assert min(plot.size) / figure.dpi > 0.4
        artists = [*figure.axes, *figure.legends, *figure.texts]
        boxes = [artist.get_tightbbox() for artist in artists]
        for first, second in itertools.combinations(boxes, 2):
            assert not first.overlaps(second), figure.get_suptitle()
        corners = np.concatenate([box.get_points() for box in boxes])
        assert all(figure.bbox.padded(10).contains(*corner) for corner in corners)
