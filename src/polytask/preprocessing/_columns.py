"""For `FileEncoder`."""

from polytask._data.containers import by_name as by_name
from polytask._data.containers import has_names as has_names
