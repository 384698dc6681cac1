#!/usr/bin/env bash
# Time the built-in models on this board, and record the figures with what they depend on.
# Any options go to `edge-reid profile`, such as --model mine.reid or --gallery-size 1000.
set -euo pipefail

out=timings/$(uname -n)-$(date -u +%Y%m%dT%H%M%SZ)
mkdir -p "$out"

conditions() {  # a hot or underfed board slows itself down, and a Jetson has power modes
    date -u
    cat /proc/loadavg
    grep -H . /sys/class/thermal/thermal_zone0/temp \
        /sys/devices/system/cpu/cpu0/cpufreq/scaling_{governor,max_freq}
    vcgencmd get_throttled
    nvpmodel -q
} 2>/dev/null

edge-reid doctor --json >"$out/doctor.jsonl" || echo "See edge-reid doctor; timing anyway." >&2
models=(--model builtin)
if grep -q '"TFLite".*passes the self-test' "$out/doctor.jsonl"; then
    models+=(--model builtin-tflite)
fi
{ edge-reid --version; uname -srm; conditions || true; } >"$out/conditions.txt"
edge-reid profile "${models[@]}" --gallery-size 10000 --json --report "$out/profile.html" "$@" \
    >"$out/profile.json"
conditions >>"$out/conditions.txt" || true
echo "Recorded in $out: open profile.html."
