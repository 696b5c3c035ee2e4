"""`python -m ld50.cli`, for where the `ld50` script is not on the path."""

from ld50.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
