"""The error for a user's mistake, and the warning about a user's data."""


class InputError(ValueError):
    """A fault in the files, data or options that the user gave.

    The message says what to change. Where it advises an argument, it writes that in backticks,
    such as `drop` or `header=False`, and the command shows its own flag there.

    Attributes
    ----------
    parameter : str or None
        The parameter whose value is at fault, if it is one.
    """

    def __init__(self, message: str, *, parameter: str | None = None) -> None:
        super().__init__(message)
        self.parameter = parameter


class InputWarning(UserWarning):
    """Something about the data that the user should know. The command shows it as a notice."""
