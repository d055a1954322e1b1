# SB3's and sb3-contrib's values are the tuned ones of DLR-RM/rl-baselines3-zoo. Their batches keep their size, and are
# spread over more envs, which envpool steps sooner. The likeliest winner comes first, so that the others stop early.
sb3-contrib TRPO:
  venv: .venv-sb3
  package: sb3_contrib
  algorithm: TRPO
  race:
    HalfCheetah-v4:
      envs: 16
      arguments: {n_steps: 128, batch_size: 128, cg_max_steps: 25, cg_damping: 0.1, n_critic_updates: 20, target_kl: 0.04}
    Hopper-v4:
      # With our horizon and KL target, seed 0 arrives after 121,000 steps. With the zoo's it is then below 1,200.
      envs: 16
      arguments:
        {n_steps: 128, batch_size: 128, cg_max_steps: 25, cg_damping: 0.1, n_critic_updates: 20, target_kl: 0.04,
         gamma: 0.995, gae_lambda: 0.97}
stable-baselines ACKTR:
  venv: .venv-sb2
  package: stable_baselines
  algorithm: ACKTR
  race:
    # With araffin/rl-baselines-zoo's values it takes too few of its short steps to learn in minutes. On seed 0 of
    # HalfCheetah, these reach 710 in 40 s of one core; with its default batch, rate and clips, that is 493.
    HalfCheetah-v4: &longer_steps
      envs: 16
      arguments: {n_steps: 64, kfac_clip: 0.01, lr_schedule: constant, max_grad_norm: 10, ent_coef: 0.0, gae_lambda: 0.95}
    Hopper-v4: *longer_steps
SB3 PPO:
  venv: .venv-sb3
  package: stable_baselines3
  algorithm: PPO
  race:
    HalfCheetah-v4:
      envs: 8
      arguments:
        {n_steps: 64, batch_size: 64, n_epochs: 20, gamma: 0.98, gae_lambda: 0.92, learning_rate: 2.0633e-05,
         ent_coef: 0.000401762, clip_range: 0.1, max_grad_norm: 0.8, vf_coef: 0.58096,
         policy_kwargs: {log_std_init: -2, ortho_init: false, activation_fn: ReLU, net_arch: [256, 256]}}
    Hopper-v4:
      envs: 4
      arguments:
        {n_steps: 128, batch_size: 32, n_epochs: 5, gamma: 0.999, gae_lambda: 0.99, learning_rate: 9.80828e-05,
         ent_coef: 0.00229519, clip_range: 0.2, max_grad_norm: 0.7, vf_coef: 0.835671,
         policy_kwargs: {log_std_init: -2, ortho_init: false, activation_fn: ReLU, net_arch: [256, 256]}}
