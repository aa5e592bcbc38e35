"""Built-in cohorts: the public datasets and a synthetic one."""
