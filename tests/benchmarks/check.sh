#!/usr/bin/env bash
# `check` beside an MPI hello and, on an NVIDIA GPU, beside the five launches that it replaces.
#   MPIRUN       the launch line for two ranks (default: both of Debian's MPIs in turn)
#   MPI_HELLO    a program of that MPI which only starts and stops it (default: built here)
#   OSU_BW, OSU_LATENCY, NVBANDWIDTH, HPCAT   the peers
# shellcheck source=tests/benchmarks/common.sh
source "$(dirname "$0")/common.sh"
cd "$scratch"

beside_hello() {
  local launch=$1 wrapper=$2 hello=${MPI_HELLO:-./hello}
  [[ -n ${MPI_HELLO:-} ]] ||
    "$wrapper" -O2 -x c - -o hello <<<$'#include <mpi.h>\nint main(void) { MPI_Init(0, 0); return MPI_Finalize(); }'
  for level in map quick; do
    compare "check --level $level, ${launch%% *}" "$launch rankscope --level $level" "MPI hello" "$launch $hello"
  done
  [[ -z ${HPCAT:-} ]] || compare "check --level map, ${launch%% *}" "$launch rankscope --level map" hpcat "$launch $HPCAT"
}

if [[ -n ${MPIRUN:-} ]]; then
  beside_hello "$MPIRUN" mpicc
else
  beside_hello "mpirun.mpich -n 2" mpicc.mpich
  beside_hello "mpirun.openmpi -n 2" mpicc.openmpi
  RUNS=3 compare "check --level map, 32 ranks" "mpirun.openmpi --oversubscribe -n 32 rankscope --level map" \
    "MPI hello" "mpirun.openmpi --oversubscribe -n 32 ${MPI_HELLO:-./hello}"
fi
[[ -n ${MPIRUN:-} && -n ${OSU_BW:-} && -n ${OSU_LATENCY:-} && -n ${NVBANDWIDTH:-} ]] || exit 0

for run in 1 2 3 4 5; do
  elapsed "$MPIRUN rankscope --json ours$run.json" >>ours.time
  elapsed "$MPIRUN ${MPI_HELLO:-./hello}; $MPIRUN $OSU_BW -d cuda D D >>device_bw; $MPIRUN $OSU_BW H H >>host_bw
    $MPIRUN $OSU_LATENCY -m 8:8 -d cuda D D >>device_latency
    $NVBANDWIDTH -t host_to_device_memcpy_ce device_to_host_memcpy_ce >/dev/null" >>theirs.time
  $MPIRUN "$OSU_LATENCY" -m 8:8 H H >>host_latency
  "$NVBANDWIDTH" -b 32 -t host_to_device_memcpy_ce device_to_host_memcpy_ce >>copies
done

# agree LABEL OURS THEIRS: two files of figures. Prints the medians, their ratio and the peer's range.
agree() {
  row "$1" "$(awk -v ours="$(median <"$2")" -v theirs="$(median <"$3")" -v low="$(sort -g "$3" | head -1)" \
    -v high="$(sort -g "$3" | tail -1)" \
    'BEGIN {printf "%9.4g  peer %.4g (%.4g to %.4g), ratio %.3f", ours, theirs, low, high, ours / theirs}')"
}
# figure LABEL FILTER FILE PATTERN: ours by jq, the peer's by awk.
figure() {
  jq ".snapshot.transfers | $2" ours?.json >ours
  awk "$4" "$3" >theirs
  agree "$1" ours theirs
}
# shellcheck disable=SC2016
{
  for side in ours theirs; do awk '{print $1 / 1e6}' $side.time >$side; done
  agree "quick against the five launches, s" ours theirs
  for path in gpu-aware:device host:host; do
    select="select(.path == \"${path%:*}\") | .figure.median"
    figure "${path%:*} bandwidth at 4 MiB, GB/s" ".bandwidths[] | $select" "${path#*:}_bw" '$1 == 4194304 {print $2 / 1000}'
    figure "${path%:*} latency at 8 B, us" ".latencies[] | $select" "${path#*:}_latency" '$1 == 8 {print $2}'
  done
  # The two ranks share one GPU's link, so their sum is what one process alone reaches.
  figure "host to device at 32 MiB, GB/s" '[.host_copies[].to_device.median] | add' copies '/^SUM host_to_device/ {print $3}'
  figure "device to host at 32 MiB, GB/s" '[.host_copies[].to_host.median] | add' copies '/^SUM device_to_host/ {print $3}'
}
