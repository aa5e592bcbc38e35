"""Parsers of file formats: delimited text, spreadsheets and MATLAB."""
