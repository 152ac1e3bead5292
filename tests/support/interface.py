"""The public names, signatures, fitted attributes and flags, as JSON values.

At each release, record them with that release installed:

    python tests/support/interface.py > tests/released/COMMIT.json
"""

import contextlib
import inspect
import io
import json
import os
import re
from importlib import import_module
from unittest import mock

PACKAGES = [
    "polytask",
    *(
        f"polytask.{name}"
        for name in (
            *("cli", "datasets", "io", "metrics", "model_selection"),
            *("penalties", "plot", "preprocessing", "report"),
        )
    ),
]
COMMANDS = ["", "demo", "fit", "predict", "evaluate", "compare"]


def signature(function):
    """Each parameter's name, kind and default."""
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
        if not p.name.startswith("_")
    ]


def _members(cls):
    """Those that we define. scikit-learn's own come and go with its version."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("polytask")]
    names = {name for base in ours for name in vars(base) if not name.startswith("_")}
    return sorted(name for name in names if not name.endswith("_request"))


def public_names():
    names = {}
    for package in map(import_module, PACKAGES):
        for name in package.__all__:
            value, path = getattr(package, name), f"{package.__name__}:{name}"
            is_error = inspect.isclass(value) and issubclass(value, Exception)
            names[path] = signature(value) if callable(value) and not is_error else None
            for member in _members(value) if inspect.isclass(value) else ():
                own = getattr(value, member, None)
                names[f"{path}.{member}"] = signature(own) if inspect.isfunction(own) else None
    return names


def flags(command):
    from polytask.cli import main

    with (
        mock.patch.dict(os.environ, COLUMNS="200"),
        contextlib.redirect_stdout(io.StringIO()) as printed,
        contextlib.suppress(SystemExit),
    ):
        main([*command.split(), "--help"])
    return sorted(set(re.findall(r"^[│ *]+(--[a-z-]+)", printed.getvalue(), re.M)))


if __name__ == "__main__":
    lines = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in public_names().items())
    by_command = json.dumps({command: flags(command) for command in COMMANDS})
    print('{"flags": ' + by_command + ',\n"names": {\n' + ",\n".join(lines) + "}}")
