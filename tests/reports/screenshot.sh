#!/bin/bash
# Draws docs/report.png: a generated node whose ranks take their cores and GPUs in order. BUILD names the build folder.
# It needs chromium on the PATH, and `npm ci --prefix tests/reports/browser`.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")
build=$(realpath "${BUILD:-$root/build}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"$build/tests/shapes/print_shape" 4-gpu >node.xml
jq -n '{nodes: 2, ranks: [range(4) | {cpus: "\(16 * .)-\(16 * . + 15)", env: {CUDA_VISIBLE_DEVICES: tostring}}]}' >ranks.json
"$build/bin/rankscope" what-if --topology node.xml --placement ranks.json --html report.html
node "$root/tests/reports/browser/screenshot.js" report.html "$root/docs/report.png" light placement
