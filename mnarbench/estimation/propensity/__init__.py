"""Propensity models, which assign a weight to each observed cell."""
