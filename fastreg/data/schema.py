"""How a table's columns become a model's terms."""


class Schema:
    """The inputs that a model reads and the terms that it makes of them."""
