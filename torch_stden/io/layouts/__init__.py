"""How a table holds its readings: in rows, in a column per series, or in a column per hour."""
