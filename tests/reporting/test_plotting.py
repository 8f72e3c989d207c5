"""The marker styles and the matplotlib settings that all figures share."""

import matplotlib
import pytest
from matplotlib.figure import Figure

import mnarbench
from mnarbench.estimation.estimators.catalogue import ESTIMATORS
from mnarbench.reporting.plotting import COLUMN_WIDTH, add_legend, assign_marker_styles
from tests.support.commands import SMALL_OVERRIDES


@pytest.mark.parametrize("names", [[*ESTIMATORS, *"abcdefgh"], list(map(str, range(40)))])
def test_no_two_estimators_share_a_marker(names):
    markers = [style.marker for style in assign_marker_styles(names).values()]
    assert len(set(markers)) == len(markers) == len(names)


def test_a_legend_with_a_long_label_fits_the_figure():
    label = "DR(propensity=mix(beta=0.3), imputation=by_item.py:by_item(prior=10))"
    with matplotlib.rc_context({"font.size": 7}):
        figure = Figure((COLUMN_WIDTH, 2), layout="constrained")
        figure.subplots()
        add_legend(figure, assign_marker_styles([label]))
        figure.draw_without_rendering()
    assert figure.legends[0].get_window_extent().width < figure.bbox.width


def test_user_matplotlib_settings_are_ignored_and_restored():
    results = mnarbench.estimate(
        overrides=SMALL_OVERRIDES, scenarios="Rot", estimators="EIB", trials=5
    )
    expected_png = results.figures("default")[0].read_bytes()
    user_settings = {
        "axes.formatter.use_mathtext": True,
        "savefig.bbox": "tight",
        "font.family": "serif",
    }
    with matplotlib.rc_context(user_settings):
        settings_before = matplotlib.rcParams.copy()
        assert results.figures("customized")[0].read_bytes() == expected_png
        assert matplotlib.rcParams.copy() == settings_before
