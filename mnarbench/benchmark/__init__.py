"""The simulation benchmark: `simulate`, `estimate`, `sweep` and `report`."""
