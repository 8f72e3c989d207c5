"""Only an estimator that is marked as an oracle gets the ground truth."""

import pytest
from pytest import approx

import mnarbench
from mnarbench.estimation.estimators.catalogue import ESTIMATORS
from mnarbench.estimation.pipeline import run_estimators
from tests.support.commands import SMALL_OVERRIDES


def test_only_oracles_receive_the_ground_truth(monkeypatch):
    received_truth = {}

    def record_and_run_estimators(cases, pairs):
        for name, (_, batches) in cases.items():
            received_truth[name] = batches[0].truth is not None
        return run_estimators(cases, pairs)

    monkeypatch.setattr(
        "mnarbench.benchmark.trials.job_runner.run_estimators", record_and_run_estimators
    )
    names = [name for name, estimator in ESTIMATORS.items() if not estimator.reads_random_sample]
    results = mnarbench.estimate(overrides=SMALL_OVERRIDES, estimators=names, trials=2, jobs=1)
    marked_oracles = {record.estimator for record in results.estimates() if record.oracle}
    recipients = {name for name, has_truth in received_truth.items() if has_truth}
    assert recipients == marked_oracles == {"DR-oracle", "TDR"}
    assert "IPS" in received_truth


def test_oracle_and_non_oracle_can_have_the_same_cap():
    results = mnarbench.estimate(
        overrides=SMALL_OVERRIDES | {"observation.kind": "popularity", "imputation.kind": "oracle"},
        scenarios="Rot",
        estimators=["Clipped-IPS", "Clipped-DR"],
        trials=2,
    )
    # With the true errors imputed, no residual is left to correct.
    assert results.trials("Rot", "Clipped-DR") == approx(results.estimates()[0].truth)


@pytest.mark.parametrize(
    ("overrides", "expected_oracles"),
    [
        ({"observation.kind": "uniform"}, set()),
        ({"observation.kind": "uniform", "propensity.kind": "naive-bayes"}, {"TDR"}),
        ({"imputation.kind": "oracle"}, {"EIB", "DR", "TDR"}),
    ],
)
def test_oracle_status_depends_on_the_study(overrides, expected_oracles):
    names = ["IPS", "EIB", "DR", "TDR"]
    results = mnarbench.estimate(overrides=SMALL_OVERRIDES | overrides, estimators=names, trials=20)
    oracle_records = [record for record in results.estimates() if record.oracle]
    assert {record.estimator for record in oracle_records} == expected_oracles
    assert not any(record.rank for record in oracle_records)
