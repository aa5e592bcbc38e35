"""Persistence of fits and models: records, keys, paths and format migrations."""
