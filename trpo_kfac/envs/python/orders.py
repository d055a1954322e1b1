"""What a callback asks of every copy of the env: to call a method, or to set an attribute."""

import inspect
from typing import Any, Dict, NamedTuple, Tuple

from trpo_kfac.envs.python.contract import layers, owner_of
from trpo_kfac.messages import InputError, nearest


class Order(NamedTuple):
    verb: str  # "call" or "set"
    name: str
    arguments: Tuple[Any, ...]  # for "set", the value alone
    keywords: Dict[str, Any]

    @property
    def is_setter(self) -> bool:
        """Whether a later order of this name undoes it."""
        return self.verb == "set" or (self.name.startswith("set") and bool(self.arguments or self.keywords))

    def carry_out(self, env: Any) -> Any:
        """On the wrapper or env that has the name. Set on the outermost wrapper, an attribute would change nothing."""
        owner = owner_of(env, self.name)
        sets_data = self.verb == "set" and not callable(self.arguments[0])
        while sets_data and inspect.ismethod(getattr(owner, self.name, None)) and len(layers(owner)) > 1:
            owner = owner_of(layers(owner)[1], self.name)  # a RewardWrapper's method `reward` is not what is meant
        if owner is None:
            names = [name for name in dir(getattr(env, "unwrapped", env)) if not name.startswith("__")]
            raise InputError(f"it has no attribute '{self.name}' to {self.verb}. {nearest(self.name, names)}")
        if self.verb == "set":
            return setattr(owner, self.name, *self.arguments)
        found = getattr(owner, self.name)
        if not callable(found) and (self.arguments or self.keywords):
            raise InputError(f"its '{self.name}' is no method, and takes no arguments. Use `set` to change it.")
        return found(*self.arguments, **self.keywords) if callable(found) else found
