"""A cache for what is worked out from a graph or a task."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def remembered(function: Function) -> Function:
    """Keep results on the first argument, so that they, and a model's weights, go when it does."""

    @wraps(function)
    def lookup(owner: object, *arguments: object) -> Any:
        results = vars(owner).setdefault(function.__qualname__, {})
        if arguments not in results:
            results[arguments] = function(owner, *arguments)
        return results[arguments]

    return cast(Function, lookup)
