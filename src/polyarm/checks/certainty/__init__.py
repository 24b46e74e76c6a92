"""How far each estimate can be trusted: what it rests on, what would overturn it, and its certainty."""
