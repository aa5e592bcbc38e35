"""Errors, logging, options, files and hashing. No module here imports another subpackage."""
