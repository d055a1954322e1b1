#!/usr/bin/env bash
# Resolve setup.py afresh and rewrite a lock file. Usage: lock.sh reference|current PYTHON
set -euo pipefail
cd "$(dirname "$0")/.."
venv=$(mktemp -d)
trap 'rm -rf "$venv"' EXIT
"$2" -m venv "$venv"
"$venv/bin/python" -m pip install --quiet --upgrade pip setuptools wheel
"$venv/bin/python" -m pip install --quiet --no-compile '.[dev,dmc,onnx,pettingzoo,ray,video]'
"$venv/bin/python" -m pip check
markers=(-e "s/^((envpool|procgen).*)/\1; sys_platform == 'linux' and platform_machine == 'x86_64'/")
if [ "$1" = current ]; then
  markers=(
    -e "s/^(envpool.*)/\1; sys_platform == 'linux' or platform_machine == 'arm64'/"
    -e "s/^((Box2D|pygame)==.*)/\1; python_version < '3.14'/"
    -e "s/^(labmaze==.*)/\1; python_version < '3.13'/"  # dm_control's mazes have no later build, and we use none
    -e "/^pygame==/a pygame-ce==2.5.9; python_version >= '3.14'"
  )
fi
{
  echo "# The $1 stack, written by scripts/lock.sh. The reasons for the pins are in setup.py."
  "$venv/bin/python" -m pip freeze --all --exclude trpo_kfac | sed -E "${markers[@]}"
} > "requirements/$1.txt"
