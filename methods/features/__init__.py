"""Features of scans that do not depend on model parameters."""
