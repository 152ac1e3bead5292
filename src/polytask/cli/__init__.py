"""The `polytask` command."""

import gc
import sys

__all__ = ["main"]


def main(arguments: list[str] | None = None) -> None:
    """Run the command, and exit with its status: 2 for a user's mistake, and 1 for a bug."""
    # By default the collector scans the imported libraries' million objects again and again.
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        from polytask.cli._app import run

        sys.exit(run(arguments))
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.set_threshold(*thresholds)
