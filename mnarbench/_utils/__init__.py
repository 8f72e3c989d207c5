"""General utilities, independent of ratings and estimators."""
