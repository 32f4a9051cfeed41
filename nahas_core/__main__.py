"""`python -m nahas_core`, the same as `nahas`."""

from nahas_core.cli.main import main

main()
