"""From a file to a validated `Network`: `formats`, then `columns`, then `shapes`."""
