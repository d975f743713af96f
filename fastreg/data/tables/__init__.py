"""CSV and Parquet files, read in blocks through PyArrow.

A `TableFile` is cut into pieces, a `Reader` turns a piece into a `Block` of columns, and a `Layout`
turns blocks into the `Rows` that solvers take. All three can be pickled and need no other piece,
so the work can run on any thread or machine.
"""
