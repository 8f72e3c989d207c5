"""Reproducibility and divergence of a fit."""

from collections import deque
from dataclasses import replace

import numpy as np
import pytest

from mnarbench._utils.parallel import open_thread_pool
from mnarbench.learners.base import DivergenceError
from tests.support.learners import fit_and_predict
from tests.support.observations import create_observations


def test_model_does_not_depend_on_array_addresses():
    data = create_observations((220, 30), with_features=True)
    rng = np.random.default_rng(0)
    # Live allocations of random sizes change the addresses of the next fit's arrays.
    allocations = deque(maxlen=100)
    distinct_results = set()
    with open_thread_pool(1) as threads:
        for _ in range(40):
            allocations.extend(np.empty(int(size)) for size in 2 ** rng.uniform(0, 15, 20))
            predictions = fit_and_predict("NFM-JL", data, threads=threads, rounds=2, joint_rounds=2)
            distinct_results.add(predictions.tobytes())
    assert len(distinct_results) == 1


def test_divergence_raises_an_error_that_suggests_the_floor():
    data = create_observations()
    overflowing_data = replace(data, propensity=np.append(1e-320, data.propensity[1:]))
    with pytest.raises(DivergenceError, match="the fit diverged") as raised:
        fit_and_predict("MF-IPS", overflowing_data)
    assert raised.value.parameters == ["floor"]
