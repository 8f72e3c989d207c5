"""Loading a user's functions, and resolving components by name."""
