#!/bin/bash
# Unpacks the archives in dist/ elsewhere and runs each: Windows under Wine, aarch64 under qemu, and
# x86-64 both here and on an emulated processor without AVX. Each must find the pulsar in `demo`,
# and all must give the same bytes for one work unit.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tests/cross/toolchains.sh
. tests/cross/toolchains.sh
use_wine
use_aarch64
apt_install unzip

dist=$PWD/dist
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
(cd "$dist" && sha256sum --check SHA256SUMS)
cd "$work"
export PULSEFOLD_CACHE_DIR=$work/cache
while read -r _ archive; do
    case $archive in
        *.zip) unzip -q "$dist/$archive" ;;
        *) tar -xf "$dist/$archive" ;;
    esac
done < "$dist/SHA256SUMS"
linux=$(echo "$work"/pulsefold_*_x86_64-pc-linux-gnu)
test -s "$linux/man/man1/pulsefold.1"
test -s "$linux/completions/pulsefold.bash"

# A filterbank with acceleration trials goes through every stage.
"$linux/pulsefold" simulate obs.fil --nsamples 65536 --tsamp 0.001 --nchans 32 --period 1.2345 --dm 50 --snr 30
"$linux/pulsefold" split obs.fil --dm 40:60:10 --acc=-200:200:200 --Pmin 1 --Pmax 2 --tasks 1 --out split

# check NAME EMULATOR COMMAND...: the emulator must run the worker too.
check() {
    local name=$1 emulator
    read -ra emulator <<< "$2"
    shift 2
    cp -R split/tasks/* "$name"
    (
        cd "$name"
        export PULSEFOLD_LAUNCHER=${emulator[*]}
        "${emulator[@]}" "$@" demo --out demo > demo.out
        "${emulator[@]}" "$@" task --backend cpu
    )
    test "$(wc -l < "$name/demo/candidates.csv")" -gt 1
    for file in demo/result demo/candidates.csv result; do
        cmp "$name/$file" "native/$file"
    done
    echo "ok: $name $(sha256sum < "$name/result" | cut -c1-16)"
}

check native "" "$linux/pulsefold"
grep -q '^peak ' native/result
check nehalem "qemu-x86_64 -cpu Nehalem" "$linux/pulsefold"
check windows "" "$WINE" "$work"/pulsefold_*_windows_x86_64/pulsefold.exe
check aarch64 "$QEMU_AARCH64" "$work"/pulsefold_*_aarch64-unknown-linux-gnu/pulsefold
