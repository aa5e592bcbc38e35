"""Execution of planned experiments: tasks, jobs, worker pools and the storing of fits."""
