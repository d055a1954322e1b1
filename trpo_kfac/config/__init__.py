"""The typed settings of a run, and how they are read. The rest of the package needs mostly these names."""

from trpo_kfac.config.algorithms import ALGORITHMS, Values, applies_to, owners_of, owners_text
from trpo_kfac.config.code.imports import anchored, import_object
from trpo_kfac.config.identity import EVALUATION_KEYS, MACHINE_KEYS, TASK_KEYS, changes, fingerprint
from trpo_kfac.config.load import KEYS, flat_values, given_values, load_config, nested_values
from trpo_kfac.config.migrate import CONFIG_VERSION
from trpo_kfac.config.schema import Config, EnvConfig, family_of
