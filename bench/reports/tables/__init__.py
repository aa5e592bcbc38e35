"""The tables of `bench table`."""
