"""`python -m polyarm` is the `polyarm` command."""

from polyarm.cli.main import main

raise SystemExit(main())
