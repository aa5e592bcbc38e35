"""Tables, figures and the HTML report. They read stored results and need neither torch nor data."""
