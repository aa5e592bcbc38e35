"""The Python API. Each function is exported as `bench.NAME`."""
