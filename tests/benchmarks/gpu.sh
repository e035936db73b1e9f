#!/bin/bash
# The GPU probes alone. NVBANDWIDTH names the peer; the build needs RANKSCOPE_TESTS.
# shellcheck source=tests/benchmarks/common.sh
source "$(dirname "$0")/common.sh"
probes=$BUILD/tests/gpu_probes
nvbandwidth=${NVBANDWIDTH:-$(command -v nvbandwidth || true)}

compare "survey of the three GPU runtimes" "$probes"

export CUDA_VISIBLE_DEVICES=0
if ! "$probes" | jq -e '.listings[0].devices != []' >/dev/null; then
  row "host copies" "skipped: no NVIDIA GPU"
  exit
fi

for _ in 1 2 3; do
  "$probes" copies >>"$scratch/ours"
  [[ -z $nvbandwidth ]] ||
    "$nvbandwidth" -b 32 -t host_to_device_memcpy_ce device_to_host_memcpy_ce >>"$scratch/theirs"
done

for direction in to_device:host_to_device to_host:device_to_host; do
  ours=$(jq ".copies.host_copies[0].speeds.${direction%:*}.median" "$scratch/ours" | median)
  printf -v text '%9.1f GB/s' "$ours"
  if [[ -n $nvbandwidth ]]; then
    theirs=$(awk -v test="${direction#*:}_memcpy_ce" '$1 == "SUM" && $2 == test {print $3}' "$scratch/theirs" | median)
    text+=$(awk -v ours="$ours" -v theirs="$theirs" 'BEGIN {printf "  nvbandwidth %.1f GB/s, ratio %.3f", theirs, ours / theirs}')
  fi
  row "copy of 32 MiB, ${direction#*:}" "$text"
done
