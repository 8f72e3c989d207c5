"""The notes on learners whose method differs from their paper's."""

import mnarbench
from mnarbench.learners.presets import LEARNERS
from mnarbench.training.method_notes import METHOD_NOTES
from tests.support.training import FAST_OPTIONS


def test_every_note_belongs_to_a_learner():
    assert METHOD_NOTES.keys() <= LEARNERS.keys()


def test_metrics_table_has_the_note_under_the_name_of_the_row(dataset):
    models = {"Plain": "MF", "Targeted": "MF-TDR", "Other": "MF-TDR(joint_rounds=1)"}
    mnarbench.train("log.npy", models, "p.npy", results="results", **FAST_OPTIONS)
    report = mnarbench.load_training().report("markdown", sections=["metrics"])
    assert "Targeted and Other: the targeting step" in report
    assert "Plain:" not in report
