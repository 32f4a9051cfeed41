"""Conversion of a formula and a DataFrame to a design matrix, through serializable terms."""
