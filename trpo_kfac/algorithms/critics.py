"""What the critics of all learners share."""

import dataclasses

from trpo_kfac.config import Config


def without_recurrent_critic(config: Config) -> Config:
    """For a network that is built from the `critic` section, but takes single steps."""
    torso = "mlp" if config.critic.torso == "lstm" else config.critic.torso
    return dataclasses.replace(config, critic=dataclasses.replace(config.critic, torso=torso, memory="none"))
