#!/usr/bin/env bash
# Remakes the tables and the figure in this directory:
#     MNARBENCH_COAT=/absolute/path/of/coat bash results/reference/remake.sh
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

for study in selection guo2021 schnabel2016 wang2019; do
    mnarbench estimate --study "$study" >/dev/null
    {
        mnarbench report --format markdown
        [ "$study" = selection ] || { echo; mnarbench report --format markdown --published; }
    } >"$here/$study.md"
done
mnarbench report --figures figures >/dev/null
cp figures/bias-mse.png "$here/"

mnarbench sweep --study leaderboard >/dev/null
{
    mnarbench report --section summary --section points --format markdown --figures figures
    echo && echo "![Estimators against worlds](leaderboard.png)"
} >"$here/leaderboard.md"
cp figures/points.png "$here/leaderboard.png"

mnarbench sweep --study coverage >/dev/null
python "$here/coverage_table.py" >"$here/coverage.md"
python "$here/rankers.py" >"$here/rankers.md"
python "$here/false_claims.py" 8 >"$here/false-claims.md"

for beta in 0 0.5; do
    echo "With propensity.beta = $beta:" && echo
    mnarbench train --study learning --set "propensity.beta=$beta" --seeds 5 --format markdown && echo
done >"$here/learning.md"

# The Coat data is not part of this project. This part takes about half an hour of CPU time.
[ -n "${MNARBENCH_COAT:-}" ] || exit 0
ln -s "$MNARBENCH_COAT"/*.ascii .
python "$here/coat_evaluate.py" . >"$here/coat-evaluate.md"
ln -s "$MNARBENCH_COAT" coat
cp "$here"/../../experiments/coat*.toml .
sections=(--format markdown --section metrics --section unshared --section settings)
mnarbench train --experiment coat.toml "${sections[@]}" >"$here/coat.md"
{
    echo "For comparison: AKBDR-Gau of Li et al. (ICLR 2024), run from its authors' code and settings"
    echo "on three seeds, gave an AUC of 0.750 and an NDCG@5 of 0.639. This script does not run it." && echo
    mnarbench train --experiment coat-ranking.toml "${sections[@]}" --section differences
} >"$here/coat-ranking.md"
