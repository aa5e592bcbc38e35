"""Feature importance of a model, and the test of its cohort's networks."""
