"""The checks that fit other models or other data, which only an audit runs."""
