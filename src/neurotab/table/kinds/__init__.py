"""The kinds of column. Each module here has one subclass of `Column`, under the name `KIND`."""

from importlib import import_module

from neurotab.table.kinds.column import Column

# A column has the first kind that claims it, and `category` claims any.
_IN_ORDER = ("date", "number", "text", "category")

KINDS: dict[str, type[Column]] = {
    name: import_module(f"{__name__}.{name}").KIND for name in _IN_ORDER
}
