"""Entry point of `python -m bench`."""

from bench.cli.application import main

main()
