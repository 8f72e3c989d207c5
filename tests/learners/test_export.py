"""Predicting by id with a `TrainedModel`, and saving it."""

import pyarrow as pa
import pytest

from mnarbench import InputError
from mnarbench.learners.export import TrainedModel
from tests.support.learners import fit_preset
from tests.support.observations import create_observations


def create_trained_model(input_paths=()):
    data = create_observations((3, 2))
    user_ids = pa.array(["a", "b", "c"])
    item_ids = pa.array(["x", "y"])
    return TrainedModel(fit_preset("MF", data), data, user_ids, item_ids, input_paths=input_paths)


def test_save_protects_an_input_that_was_added_after_construction(tmp_path):
    input_paths = set()
    model = create_trained_model(input_paths)
    path = tmp_path / "input.npz"
    path.write_bytes(b"original")
    input_paths.add(str(path))
    with pytest.raises(InputError, match="is an input"):
        model.save(path)
    assert path.read_bytes() == b"original"


def test_predict_rejects_ids_of_different_lengths():
    with pytest.raises(InputError, match="same length, not 2 and 1"):
        create_trained_model().predict(["a", "b"], ["x"])
