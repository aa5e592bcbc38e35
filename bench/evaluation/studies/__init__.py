"""Studies: predefined experiments that vary one factor, each with a table and a figure."""
