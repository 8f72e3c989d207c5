"""The BLAS thread limit of thread pools whose lifetimes overlap."""

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from mnarbench._utils.parallel import open_thread_pool


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_last_pool_to_close_restores_the_blas_thread_count():
    with threadpool_limits(2, "blas"):
        if get_blas_thread_counts() != {2}:
            pytest.skip("the thread count of this BLAS cannot be set")
        first_pool = open_thread_pool(1)
        second_pool = open_thread_pool(1)
        first_pool.__enter__()
        second_pool.__enter__()
        first_pool.__exit__(None, None, None)
        assert get_blas_thread_counts() == {1}
        second_pool.__exit__(None, None, None)
        assert get_blas_thread_counts() == {2}
