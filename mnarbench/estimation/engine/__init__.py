"""The compiled passes that compute all requested estimators and their intervals together.

Every module here imports Numba, so other packages import them lazily.
"""
