"""Detection of one subject or scan under several IDs, or in several cohorts."""
