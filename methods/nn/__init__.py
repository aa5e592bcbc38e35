"""Shared components of the neural methods: base classes, training loop, layers and losses."""
