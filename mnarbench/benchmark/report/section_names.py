"""The names of the sections of a run's report. The command line imports them at start-up."""

SECTIONS = (
    "summary",
    "points",
    "estimates",
    "differences",
    "bounds",
    "theory",
    "selection",
    "published",
)
