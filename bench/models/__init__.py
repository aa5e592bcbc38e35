"""Training, prediction and explanation of a model on a whole cohort."""
