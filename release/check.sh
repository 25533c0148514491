#!/bin/bash
# Unpacks the archives in dist/ elsewhere and runs each: Windows under Wine, ARM under qemu, and
# x86 both here and on an emulated processor without AVX. Each must find the pulsar in `demo`,
# and all must give the same bytes for a work unit of each science version.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tests/cross/toolchains.sh
. tests/cross/toolchains.sh
use_wine
use_windows32
use_linux32
use_aarch64
use_arm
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
for science in 1 2; do
    "$linux/pulsefold" split obs.fil --science $science --dm 40:60:10 --acc=-200:200:200 --Pmin 1 --Pmax 2 \
        --tasks 1 --out split$science
done

# check NAME EMULATOR COMMAND...: the emulator must run the worker too.
check() {
    local name=$1 emulator
    read -ra emulator <<< "$2"
    shift 2
    mkdir "$name"
    cp -R split1/tasks/* "$name/1"
    cp -R split2/tasks/* "$name/2"
    (
        cd "$name"
        export PULSEFOLD_LAUNCHER=${emulator[*]}
        "${emulator[@]}" "$@" demo --out demo > demo.out
        for science in 1 2; do
            (cd $science && "${emulator[@]}" "$@" task --backend cpu)
        done
    )
    test "$(wc -l < "$name/demo/candidates.csv")" -gt 1
    for file in demo/result demo/candidates.csv {1,2}/result; do
        cmp "$name/$file" "native/$file"
    done
    echo "ok: $name $(cat "$name"/{1,2}/result | sha256sum | cut -c1-16)"
}

check native "" "$linux/pulsefold"
grep -q '^peak ' native/1/result
grep -q '^peak ' native/2/result
check nehalem "qemu-x86_64 -cpu Nehalem" "$linux/pulsefold"
for folder in pulsefold_*/; do
    program=$work/${folder}pulsefold
    case $folder in
        *_windows_x86_64/) check windows "" "$WINE" "$program.exe" ;;
        *_windows_intelx86/) check windows32 "" "$WINE32" "$program.exe" ;;
        *_aarch64-*) check aarch64 "$QEMU_AARCH64" "$program" ;;
        *_arm-*) check arm "$QEMU_ARM" "$program" ;;
        *_i686-*)
            check linux32 "" "$program"
            check core-duo "qemu-i386 -cpu coreduo" "$program"
            ;;
    esac
done
