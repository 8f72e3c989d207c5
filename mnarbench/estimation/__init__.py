"""From observed cells to estimates, independent of whether the cells are simulated or real."""
