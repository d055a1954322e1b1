# Every target sets up what it needs. `make train ARGS="env.id=Hopper-v4"` passes arguments on.
REFERENCE := .venv/.ready
CURRENT := .venv-tf2/.ready
PYTEST := -m pytest --numprocesses 2 --dist loadgroup

.PHONY: train setup setup-tf2 test test-slow test-tf2 lint format peers bench

train: $(REFERENCE)
	.venv/bin/python run.py train mujoco/acktr $(ARGS)

setup: $(REFERENCE)
setup-tf2: $(CURRENT)

$(REFERENCE): requirements/reference.txt setup.py
	bash scripts/setup_env.sh reference .venv

$(CURRENT): requirements/current.txt setup.py
	bash scripts/setup_env.sh current .venv-tf2

test: $(REFERENCE)
	.venv/bin/python $(PYTEST) -m "not slow" $(ARGS)

test-slow: $(REFERENCE)
	.venv/bin/python $(PYTEST) -m slow $(ARGS)

test-tf2: $(CURRENT)
	.venv-tf2/bin/python $(PYTEST) -m "not slow" $(ARGS)

lint: $(REFERENCE)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

format: $(REFERENCE)
	.venv/bin/ruff check --fix-only .
	.venv/bin/ruff format .
	.venv/bin/python scripts/config_reference.py > docs/config-keys.md

peers: .venv-sb2/.ready .venv-sb3/.ready

.venv-sb2/.ready: PYTHON := .venv/bin/python
.venv-sb3/.ready: PYTHON := .venv-tf2/bin/python
.venv-sb%/.ready: requirements/peers-sb%.txt | $(REFERENCE) $(CURRENT)
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

bench: $(REFERENCE) peers
	.venv/bin/python benchmarks/speed/throughput.py
	.venv/bin/python benchmarks/speed/cpu_time.py
	.venv/bin/python benchmarks/speed/second_core.py
	.venv/bin/python benchmarks/speed/features.py
	.venv/bin/python benchmarks/speed/start_up.py
	.venv/bin/python benchmarks/speed/acting.py
	.venv/bin/python benchmarks/speed/report.py
	.venv/bin/python benchmarks/peers.py speed
	.venv/bin/python benchmarks/peers.py race
	.venv/bin/python benchmarks/sac_race.py
	.venv/bin/python benchmarks/hidden_race.py
	.venv/bin/python benchmarks/import_check.py
	.venv/bin/python benchmarks/speed/scaling.py
	.venv/bin/python benchmarks/speed/conjugate_gradient.py
	.venv/bin/python benchmarks/pixels.py
	.venv/bin/python benchmarks/speed/image_time.py algo=knac env.pixels=true
	.venv/bin/python benchmarks/speed/slow_envs.py
	.venv/bin/python benchmarks/speed/ray_workers.py
