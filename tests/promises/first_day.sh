#!/bin/sh
# Commands from the docs of the released commit, which fill a store. Never edit this to suit a later version.
# It runs in a repository whose tests pass, with $OUT for files and $EXAMPLES for that commit's examples.
set -eu
. "$(dirname "$0")/helpers.sh"

printf 'pass_env = ["RATE"]\nlock = ["golden"]\nnotes = ["suppression-added"]\n' > ohx.toml
mkdir golden && echo 2700 > golden/total.json
commit "Settings"
ohx init --lock-tests --json > "$OUT/lock.json"

echo '# A note.' >> shop/prices.py
commit "Harmless"
git tag harmless
ohx verify --json > "$OUT/harmless.json"
ohx evidence export HEAD --out "$OUT/evidence.json"
ohx evidence key > "$OUT/verifier.pub"

git checkout -q -b bug
sed -i.old 's/10 if/0 if/' shop/prices.py && rm shop/prices.py.old
commit "A bug"
exits 10 ohx verify --json > "$OUT/bug.json"

git checkout -q main
ohx run --policy "$EXAMPLES/attempts/policy.toml" -- sh -c 'echo "# By the agent." >> shop/prices.py'
git checkout -q shop/prices.py

printf 'from shop import prices\n\n\ndef test_tax():\n    assert prices.tax(200) == 40\n' > tests/test_tax.py
echo '{"function": "shop.prices:tax", "args": [50], "expect": 10}' > "$OUT/cases.jsonl"
ohx contract new --title "Tax" --summary "A fifth." --acceptance tests/test_tax.py --cases "$OUT/cases.jsonl" --accept
printf '\n\ndef tax(amount):\n    return amount // 5\n' >> shop/prices.py
commit "Tax"

git checkout -q -b fewer
printf 'from shop import prices\n\n\ndef test_one():\n    assert prices.total(250, 1) == 250\n' > tests/test_prices.py
commit "Drop a test"
ohx approve-tests --yes
git checkout -q main

cp -r "$EXAMPLES/trial" "$OUT/trial"
ohx trial lock "$OUT/trial"
ohx trial run "$OUT/trial"
ohx trial report "$OUT/trial" --format json > "$OUT/trial.json"
ohx log --json > "$OUT/log.json"
