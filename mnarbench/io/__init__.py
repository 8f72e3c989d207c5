"""Parsing of input files, data frames and arrays, and joins by user and item id."""
