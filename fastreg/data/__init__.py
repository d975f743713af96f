"""One interface over every storage of rows, and the checks on what users pass in."""
