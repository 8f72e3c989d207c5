"""Recommender models, their training objectives, and the search for their settings.

A learner is fitted to the observed cells only. `presets.LEARNERS` lists the built-in learners, and
`base` defines the interfaces that a new one implements.
"""
