"""Files to tables to a validated `Network`; its geometry and crude estimates."""
