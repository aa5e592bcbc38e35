"""The command line. Each command wraps an API call, and imports its dependencies lazily."""
