"""The figures of a run. Importing one of these modules imports matplotlib."""
