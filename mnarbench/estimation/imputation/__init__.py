"""Imputation models, which assign an imputed error ê to each cell."""
