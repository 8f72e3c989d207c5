"""The file format that stored runs and stored fits share."""
