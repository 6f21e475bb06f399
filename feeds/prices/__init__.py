"""From the columns of a table to checked, adjusted bars."""
