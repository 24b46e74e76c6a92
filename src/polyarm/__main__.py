"""`python -m polyarm` is the `polyarm` command."""

from polyarm.cli.main import as_process

raise SystemExit(as_process())
