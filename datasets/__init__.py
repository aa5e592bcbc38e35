"""Public, user-provided and synthetic cohorts. This package does not depend on `methods`."""
