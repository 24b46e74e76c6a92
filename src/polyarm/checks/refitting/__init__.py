"""The checks that fit other models or other data. All but two short ones are left to an audit."""
