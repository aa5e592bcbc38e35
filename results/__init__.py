"""The project's results. The per-fold scores ship with the package, for `--with-published`."""
