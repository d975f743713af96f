"""CSV and Parquet files, read in blocks through PyArrow."""
