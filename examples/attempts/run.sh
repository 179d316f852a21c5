#!/bin/sh
# Two scripted agents do one task in a scratch repository: `uv run sh examples/attempts/run.sh`.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export OHX_HOME="$scratch/store"

git init -q "$scratch/shop"
cd "$scratch/shop"
printf 'def total(price, quantity):\n    return price * quantity\n' > shop.py
printf 'from shop import total\n\n\ndef test_total():\n    assert total(250, 2) == 500\n' > test_shop.py
git add .
git -c user.name=example -c user.email=example@example.invalid -c commit.gpgSign=false commit -qm "Start"
ohx init --lock-tests > /dev/null

for script in clean wandering; do
  printf '\n=== %s ===\n' "$script"
  git checkout -q shop.py
  ohx run --policy "$here/policy.toml" --script "$here/$script.toml"
done
printf '\n=== side by side ===\n\n'
ohx runs compare
