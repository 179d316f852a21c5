#!/bin/sh
# Commands from the docs of the released commit, on what first_day.sh left.
# Edit them only by an upgrade step of CHANGELOG.md.
set -eu
. "$(dirname "$0")/helpers.sh"

ohx store check
ohx log --json > "$OUT/later-log.json"
ohx evidence verify "$OUT/evidence.json" --signer "$OUT/verifier.pub"
ohx runs show
ohx runs list
ohx trial report "$OUT/trial" --format json --quote > "$OUT/later-trial.json"
ohx contract list | grep -q Tax
ohx contract show --toml | grep -q "A fifth."

ohx verify --jobs 1 --json > "$OUT/later-task.json"
ohx status
for format in text markdown json junit sarif html; do
  ohx report --format $format --out "$OUT/report.$format"
  test -s "$OUT/report.$format"
done
ohx verify fewer --json > "$OUT/later-approved.json"
exits 10 ohx verify bug --json > "$OUT/later-bug.json"
exits 10 ohx gate --base harmless --head bug --out "$OUT/gate"
exits 10 ohx evidence verify "$OUT/gate/evidence.json" --signer "$OUT/gate/signer.pub"
ohx gate --template github | grep -q "ohx gate"

echo '# Not verified yet.' >> shop/prices.py
exits 11 ohx status
git checkout -q shop/prices.py
ohx contract close --yes
ohx accept --yes
ohx hook install
ohx hook uninstall
ohx store gc
ohx store check
