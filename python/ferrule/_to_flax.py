"""A function and its parameters as a module of Flax NNX."""

from collections.abc import Callable, Mapping
from typing import Any

from flax import nnx

from ferrule._paths import is_statistic


class Module(nnx.Module):
    def __init__(self, function: Callable[..., Any], params: Mapping[str, Any]) -> None:
        self.function = nnx.static(function)
        self.params = nnx.data(
            {
                name: (nnx.BatchStat if is_statistic(name) else nnx.Param)(array)
                for name, array in params.items()
            }
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function({name: variable[...] for name, variable in self.params.items()}, *args, **kwargs)
