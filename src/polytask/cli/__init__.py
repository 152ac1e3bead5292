"""The `polytask` command."""

import sys

__all__ = ["main"]


def main(arguments: list[str] | None = None) -> None:
    """Run the command, and exit with its status: 2 for a user's mistake."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # A name that the terminal cannot show is no failure.
            stream.reconfigure(errors="backslashreplace")
    try:
        from polytask.cli._app import app  # Slow enough to be interrupted.

        app(arguments, prog_name="polytask")
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _fail(f"{place}{error.strerror}." if error.strerror else str(error))
    except MemoryError:
        _fail("There is not enough memory for these data.")
    except (ValueError, ImportError) as error:
        _fail(str(error))


def _fail(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)
