"""Files, columns, bins, formulas and simulated examples."""
