"""The fast paths, which reduce many cells to a few rows. Each of these modules imports Numba."""
