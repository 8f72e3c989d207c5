"""Training on labels so rare that a cross-validation fold can lack one."""

import numpy as np

import mnarbench


def test_the_search_aims_at_log_loss_though_a_fold_has_no_positive():
    user, item = np.indices((20, 10)).reshape(2, -1)
    label = (np.arange(200) == 7).astype(float)
    log = {"user": user, "item": item, "rating": label}
    test = {"user": user, "item": item + 5, "rating": label}
    training = mnarbench.train(log, "MF", test=test, metric="log", fixed={"factors": 2})
    assert 0 < training.models[0]["log"] < np.log(2)
