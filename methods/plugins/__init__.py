"""Loading and hashing of user-defined methods."""
