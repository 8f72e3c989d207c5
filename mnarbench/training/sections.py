"""The names of the tables of `train`. The command line imports them at start-up."""

TRAINING_SECTIONS = ("metrics", "unshared", "differences", "settings")
