"""The version of polyarm, apart from `__init__` so that any module can import it."""

__version__ = "0.1.0"
