"""Print docs/config-keys.md from the schema."""

import itertools
import json

from trpo_kfac.config.defaults import RULES, condition_text
from trpo_kfac.config.fields import Key
from trpo_kfac.config.load import KEYS

HEAD = """# Config keys

Generated from `trpo_kfac/config/schema.py` by `make format`. [Configs](configs.md) explains the syntax.
A key marked * is part of the stored learner, so `resume` can't change it."""
MOST_USED = [
    "env.id",
    "env.kwargs",
    "env.max_episode_steps",
    "env.num_envs",
    "env.info_keys",
    "env.pixels",
    "algo",
    "steps",
    "seed",
    "gamma",
    "threads",
    "time_limit_minutes",
    "init_from",
    "eval.every",
    "eval.episodes",
    "eval.target_return",
    "policy.hidden",
    "policy.memory",
    "constraint.limit",
    "knac.effort",
]


def allowed(key: Key) -> str:
    parts = [f"`{choice}`" for choice in key.rule.choices] or [key.rule.range_text()]
    parts = list(filter(None, parts)) + ["an import path"] * key.rule.importable
    if key.optional:
        parts = [*(parts or ["text" if key.type is str else "any number"]), "`null`"]
    return ", ".join(parts)


def main() -> None:
    print(HEAD)
    print("\n## The twenty that most users need\n\n| Key | Meaning |\n|---|---|")
    for name in MOST_USED:
        print(f"| `{name}` | {KEYS[name].rule.doc} |")
    for section, names in itertools.groupby(KEYS, lambda name: name.partition(".")[0] if "." in name else "Top level"):
        print(f"\n## {section}\n\n| Key | Default | Allowed | Meaning |\n|---|---|---|---|")
        for name in names:
            key = KEYS[name]
            print(
                f"| `{name}`{' *' * key.rule.fixed} | `{json.dumps(key.default)}` | {allowed(key)} | {key.rule.doc} |"
            )
    print("\n## Defaults that follow from other settings\n\nA later row wins. What you set wins over all.\n")
    print("| With | Defaults |\n|---|---|")
    for defaults, rules in itertools.groupby(RULES, lambda rule: rule[1]):
        conditions = "; or ".join(condition_text(condition) for condition, _ in rules)
        listed = ", ".join(f"`{name}={json.dumps(value)}`" for name, value in defaults.items()).replace('"', "")
        if listed:
            print(f"| {conditions} | {listed} |")


if __name__ == "__main__":
    main()
