"""The error for a user's mistake."""


class InputError(ValueError):
    """A fault in the files, data or options that the user gave.

    The message says what to change. It names an argument in backticks, such as `drop` or
    `header=False`, and the command shows its own flag there.
    """
