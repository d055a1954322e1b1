"""Print docs/config-keys.md from the schema."""

import itertools
import json
from typing import Iterator, Tuple

from trpo_kfac.config.algorithms import ALGORITHMS
from trpo_kfac.config.defaults import BY_CHOICE, BY_KIND, BY_VERSION, WITH_MEMORY
from trpo_kfac.config.fields import Key
from trpo_kfac.config.load import KEYS

HEAD = """# Config keys

Generated from `trpo_kfac/config/schema.py` by `make format`. [Configs](configs.md) explains the syntax.
A key marked * is part of the stored learner, so `resume` can't change it."""


def allowed(key: Key) -> str:
    parts = [f"`{choice}`" for choice in key.rule.choices] or [key.rule.range_text()]
    parts = list(filter(None, parts)) + ["an import path"] * key.rule.importable
    if key.optional:
        parts = [*(parts or ["text" if key.type is str else "any number"]), "`null`"]
    return ", ".join(parts)


def dependent_defaults() -> Iterator[Tuple[dict, dict]]:
    """Conditions and defaults, in the order in which `with_defaults` lays them on."""
    records = ALGORITHMS.items()
    yield from (({"version": version}, values) for version, values in BY_VERSION.items())
    yield from (({"algo": algo}, record.defaults) for algo, record in records)
    yield from (({"env": kind}, values) for kind, values in BY_KIND.items())
    yield from (
        ({"env": "images", "algo": algo}, record.image_defaults) for algo, record in records if record.image_defaults
    )
    for algo, record in records:
        if record.discrete_defaults:
            yield {"env": "discrete actions, no images", "algo": algo, "version": "3 on"}, record.discrete_defaults
    yield from ((dict([choice]), values) for choice, values in BY_CHOICE.items())
    for algo, record in records:
        yield from ((dict([("algo", algo), choice]), values) for choice, values in record.choices.items())
    remembers = {"policy.memory": "lstm or gru", "policy.torso": "mlp"}
    yield remembers, WITH_MEMORY
    yield from (({**remembers, "algo": algo}, each.memory_defaults) for algo, each in records if each.memory_defaults)


def main() -> None:
    print(HEAD)
    for section, names in itertools.groupby(KEYS, lambda name: name.partition(".")[0] if "." in name else "Top level"):
        print(f"\n## {section}\n\n| Key | Default | Allowed | Meaning |\n|---|---|---|---|")
        for name in names:
            key = KEYS[name]
            print(
                f"| `{name}`{' *' * key.rule.fixed} | `{json.dumps(key.default)}` | {allowed(key)} | {key.rule.doc} |"
            )
    print("\n## Defaults that follow from other settings\n\nA later row wins. What you set wins over all.\n")
    print("| With | Defaults |\n|---|---|")
    for condition, defaults in dependent_defaults():
        texts = [
            ", ".join(f"`{name}={json.dumps(value)}`" for name, value in side.items()) for side in (condition, defaults)
        ]
        print("| {} | {} |".format(*texts).replace('"', ""))


if __name__ == "__main__":
    main()
