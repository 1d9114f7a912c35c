"""Pickles of switched modules that load anywhere.

This package's functions exist only in a process that has loaded this very build, so a pickle must not name
them. It names the stock class, and asks at load time whether the build is there.
"""

from __future__ import annotations

import copyreg
import importlib
from collections.abc import Callable
from typing import Any

# Makes an empty instance from (stock class, object, anything). Pickles have named it since Python 2.
_STOCK_INSTANCE = copyreg._reconstructor  # type: ignore[attr-defined]


class _Call:
    """Unpickles as the result of a call."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._reduction = (function, arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduction


class WhereLoaded:
    """Stands for `make`, and unpickles as it where its module is loaded, and as the stock way elsewhere."""

    def __init__(self, make: Callable[..., Any]) -> None:
        self._make = make
        self.__name__ = make.__name__

    def __call__(self, *arguments: Any) -> Any:
        return self._make(*arguments)

    def __deepcopy__(self, memo: Any) -> WhereLoaded:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        modules = _Call(getattr, _Call(importlib.import_module, "sys"), "modules")
        home = _Call(dict.get, modules, self._make.__module__)
        return getattr, (home, self._make.__name__, _STOCK_INSTANCE)


def reduction(switch: Callable[[Any, Any], None], stock: type, options: Any, state: Any) -> tuple[Any, ...]:
    """A result for a module's `__reduce_ex__`, which `copy` uses too.

    The copy gets `state`, which must suit the stock class, and then `switch(copy, options)`.
    """
    return WhereLoaded(_blank), (stock, object, (WhereLoaded(switch), options)), state


def _blank(stock: type, base: type, switching: tuple[Any, Any]) -> Any:
    module: Any = object.__new__(stock)
    switch, options = switching

    def set_state(state: Any) -> None:
        del vars(module)["__setstate__"]
        module.__setstate__(state)
        switch(module, options)

    vars(module)["__setstate__"] = set_state
    return module
