"""The errors for misspelt keys, for invalid choices, and for keys that would have no effect."""

from pathlib import Path

import pytest

import mnarbench
from mnarbench._utils.config import to_json_compatible
from mnarbench.study.loading import apply_overrides, list_shipped_studies, load_study

STUDY_TEXT = list_shipped_studies()["wang2019"].read_text()
POPULARITY = {"observation.kind": "popularity"}
TRAINED = {"scenarios.MF.kind": "trained"}


@pytest.mark.parametrize("selection", [("estimate", "--set"), ("sweep", "--vary")])
@pytest.mark.parametrize(
    ("key", "suggestion"), [("propensity.knd", "propensity.kind"), ("usres", "users")]
)
def test_error_in_a_variant_names_the_file_and_the_variant(run_cli, selection, key, suggestion):
    Path("mine.toml").write_text(f'{STUDY_TEXT}\n[worlds.fitted]\n"{key}" = "popularity"')
    stderr = run_cli(*selection, "world=fitted", "--study", "mine.toml", code=2)
    assert "mine.toml: in the variant fitted: unknown key" in stderr
    assert f"Did you mean '{suggestion}'?" in stderr


def test_file_is_named_only_if_it_causes_the_error():
    Path("mine.toml").write_text(STUDY_TEXT.replace("alpha = 0.5", "alfa = 0.5"))
    with pytest.raises(mnarbench.InputError, match=r"^mine\.toml: .*alfa"):
        load_study("mine.toml", {"users": 50}, seed=1)
    Path("mine.toml").write_text(STUDY_TEXT)
    with pytest.raises(mnarbench.InputError, match=r"^users = -1"):
        load_study("mine.toml", {"users": -1})


@pytest.mark.parametrize(
    ("key", "expected_choices"),
    [
        ("scenarios.MF.trained_on", "'uniform' or 'log'"),
        ("imputation.gamma", "a number or 'fitted' or 'prediction'"),
        ("imputation.omega", "a number or 'fitted'"),
        ("reading.repeats", "'error' or 'last' or 'latest' or 'mean'"),
        ("published.unit", "'unsigned-percent' or 'relative-bias' or 'estimate'"),
    ],
)
def test_invalid_choice_lists_the_choices(key, expected_choices):
    with pytest.raises(mnarbench.InputError) as error:
        load_study(overrides=TRAINED | {key: "logs"})
    assert str(error.value) == f"{key} = 'logs': must be {expected_choices}"


@pytest.mark.parametrize(
    ("base", "superseded", "superseding"),
    [
        (POPULARITY, {"observation.user_ratio": 10}, {"observation.user_sigma": 1}),
        (POPULARITY, {"observation.item_ratio": 10}, {"observation.item_sigma": 1}),
        (TRAINED, {"scenarios.MF.density": 0.5}, {"scenarios.MF.trained_on": "log"}),
    ],
)
def test_superseded_key_is_rejected_unless_an_override_replaces_it(base, superseded, superseding):
    (key,) = superseded
    for overrides in superseded | superseding, superseding | superseded:
        with pytest.raises(mnarbench.InputError, match=f"{key} = .* has no effect"):
            load_study(overrides=base | overrides)

    table = to_json_compatible(load_study(overrides={"worlds": {"a": base | superseded}}).study)
    overridden = apply_overrides(table, {"world": "a"} | superseding)
    expected = load_study(overrides=base | superseding).study
    assert overridden.observation == expected.observation
    assert overridden.scenarios == expected.scenarios
