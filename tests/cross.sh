#!/bin/bash
# Checks the other platforms from x86-64 Debian, installing what that needs.
#     tests/cross.sh [windows] [windows32] [linux32] [aarch64] [arm] [macos] [android]
# LINUX_PROGRAM, an absolute path, names a pulsefold to compare with, in place of building one.
# docs/platforms.md says what each part shows, and what it cannot.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tests/cross/toolchains.sh
. tests/cross/toolchains.sh

targets=$(realpath -m "${CARGO_TARGET_DIR:-target}")
work=$(realpath "$(mktemp -d)")
trap 'rm -rf "$work"' EXIT
export PULSEFOLD_CACHE_DIR=$work/cache

say() { echo "cross.sh [${SECONDS}s]: $*"; }

fail() {
    echo "cross.sh: $*" >&2
    exit 1
}

# make_tasks NAME COMMAND...: simulates an observation with interference, and splits it in each science
# version into a task that goes through every stage, into one for single pulses and one for orbits.
make_tasks() (
    mkdir "$work/$1"
    cd "$work/$1"
    shift
    "$@" -q simulate obs.fil --nsamples 32768 --tsamp 0.001 --nchans 16 --period 0.4321 --dm 50 --snr 30 \
        --rfi usual --burst 9 --burst-dm 50
    for science in 1 2; do
        "$@" -qq split obs.fil --science $science --dm 40:60:20 --acc=-900:900:900 --Pmin 0.3 --Pmax 0.6 \
            --bmin 64 --bmax 70 --tasks 1 --out split$science >/dev/null
    done
    "$@" -qq split obs.fil --single-pulse-only --dm 40:60 --tasks 1 --out splitpulses >/dev/null
    "$@" -qq split obs.fil --dm 50 --orbit-min 50 --Pmin 0.4 --Pmax 0.45 --bmin 64 --tasks 1 --out splitorbits >/dev/null
)

# Makes the tasks and their results on Linux, once.
linux() {
    [ ! -d "$work/task1" ] || return 0
    # With the examples, cargo chooses the features that it does for the tests, and reuses their build.
    [ -n "${LINUX_PROGRAM:-}" ] || cargo build -q --locked --workspace --bins --examples
    local program=${LINUX_PROGRAM:-$targets/debug/pulsefold} science
    make_tasks linux "$program"
    for science in 1 2 pulses orbits; do
        cp -R "$work/linux/split$science"/tasks/* "$work/task$science"
        (cd "$work/task$science" && "$program" task --backend cpu)
        grep -Eq '^(peak|pulse) ' "$work/task$science/result" || fail "Linux found no peak in science $science"
    done
}

# long_task SCIENCE: makes long-taskSCIENCE, which lasts long enough to be quit without an emulator.
long_task() {
    local folder=$work/long-task$1 program=${LINUX_PROGRAM:-$targets/debug/pulsefold} steps=(0 60 4)
    [ ! -d "$folder" ] || return 0
    "$program" -qq split "$work/linux/obs.fil" --science "$1" --dm 40:60:20 --acc="-900:900:${steps[$1]}" \
        --Pmin 0.3 --Pmax 0.6 --bmin 64 --bmax 70 --tasks 1 --out "$folder.split" >/dev/null
    cp -R "$folder.split"/tasks/* "$folder"
    (cd "$folder" && "$program" task --backend cpu)
}

# makes_the_same_tasks NAME COMMAND...: preparing and cleaning a filterbank take floating point, which
# must agree too.
makes_the_same_tasks() {
    make_tasks "$@"
    cmp "$work/$1/obs.fil" "$work/linux/obs.fil"
    for science in 1 2 pulses orbits; do
        diff -r "$work/$1/split$science/tasks" "$work/linux/split$science/tasks"
    done
    say "$1: simulate and split give Linux's files"
}

# cross COMMAND TARGET ARGUMENT...: cargo, without optimisation, which would cost more than it saves.
cross() {
    CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_INCREMENTAL=0 cargo "$1" -q --locked --target "$2" "${@:3}"
}

# rehearse NAME SCIENCE WORDS COMMAND...: runs that version's task under the stand-in client, which is
# ${client[@]}. Its log must hold WORDS, and its result must be Linux's. With MIDWAY set it must have
# been quit midway, and LONG chooses the long task.
rehearse() {
    local name=$1-science$2 task=${LONG:+long-}task$2 words=$3
    shift 3
    (cd "$work" && "${client[@]}" "$name" --in "workunit.xml=$task/workunit.xml" --in "data=$task/data" \
        --out "result=$name.result" --set checkpoint_period=0.1 -- "$@") | tee "$work/$name.log"
    grep -q "$words" "$work/$name.log" || fail "$name: the log does not say '$words'"
    if grep -q 'running standalone' "$work/$name.log"; then
        fail "$name: the task did not attach to the client"
    fi
    [ -z "${MIDWAY:-}" ] || grep -q 'note: resuming at' "$work/$name.log" || fail "$name: it ended before the quit"
    cmp "$work/$name.result" "$work/$task/result"
    say "$name: the result equals Linux's"
}

# workers_in FOLDER: the pids of the live workers whose current directory that is.
workers_in() {
    local pid
    for pid in $(pgrep -f 'pulsefold.exe worker'); do
        [ "$(readlink "/proc/$pid/cwd")" != "$1" ] || echo "$pid"
    done
}

# await WHAT COMMAND...: waits two minutes at most for the command to succeed.
await() {
    local deadline=$((SECONDS + 120))
    until "${@:2}"; do
        [ $SECONDS -lt $deadline ] || fail "waited in vain for $1"
        sleep 0.1
    done
}

has_worker() { [ -n "$(workers_in "$1")" ]; }
has_no_worker() { ! has_worker "$1"; }

# worker_dies_with PROGRAM: a worker that is stopped cannot notice anything, so only Windows can end it.
worker_dies_with() {
    local folder=$work/killed supervisor
    mkdir "$folder"
    (cd "$folder" && exec "$WINE" "$1" search ../linux/obs.fil --science 1 --dm 0:500:1 --backend cpu --threads 1) &>/dev/null &
    supervisor=$!
    await "a worker" has_worker "$folder"
    sleep 1
    kill -STOP "$(workers_in "$folder")"
    kill -KILL $supervisor
    wait $supervisor 2>/dev/null || true
    await "the worker to die" has_no_worker "$folder"
    say "windows: the worker dies with its supervisor"
}

windows() {
    local target=x86_64-pc-windows-gnu
    local program=$targets/$target/debug/pulsefold.exe
    use_windows
    use_wine
    apt_install pocl-opencl-icd opencl-c-headers procps
    cross test $target -p boinc_api --features stand-in -- --test-threads 8
    say "windows: boinc_api passes its tests"
    # These are the kernels that Linux has tested optimised, so their long build is spared.
    cross build $target --config profile.dev.package.pulsefold_kernels.opt-level=0
    linux
    local client=("$WINE" "$targets/$target/debug/examples/rehearse.exe")
    # With no OpenCL library at all, as on a computer without a driver.
    for science in 1 2; do
        WINEDLLOVERRIDES=$WINEDLLOVERRIDES\;opencl= rehearse windows-cpu $science 'on the CPU' "$program"
    done
    rehearse windows-opencl 2 'on device' "$program" --backend opencl
    tests/opencl_double/windows.sh "$program" "$work/task2"
    makes_the_same_tasks windows "$WINE" "$program"
    worker_dies_with "$program"
}

# emulated NAME TARGET EMULATOR WORDS: the checks of a Linux for another processor, whose tasks' logs
# must hold WORDS.
emulated() {
    local qemu program=$targets/$2/debug/pulsefold
    read -ra qemu <<< "$3"
    # The tests that start programs would need the kernel to know of the emulator.
    cross test "$2" -p boinc_api --features stand-in -- --test-threads 8 --skip processes::
    say "$1: boinc_api passes its tests"
    cross test "$2" -p pulsefold_kernels
    say "$1: the CPU kernels pass their tests"
    cross build "$2"
    linux
    local client=("${qemu[@]}" "$targets/$2/debug/examples/rehearse")
    for science in 1 2; do
        MIDWAY=1 PULSEFOLD_LAUNCHER=$3 rehearse "$1-cpu" $science "$4" \
            "$(command -v "${qemu[0]}")" "${qemu[@]:1}" "$program"
    done
    for science in pulses orbits; do
        PULSEFOLD_LAUNCHER=$3 rehearse "$1-cpu" $science "$4" "$(command -v "${qemu[0]}")" "${qemu[@]:1}" "$program"
    done
    makes_the_same_tasks "$1" "${qemu[@]}" "$program"
}

aarch64() {
    use_aarch64
    emulated aarch64 aarch64-unknown-linux-gnu "$QEMU_AARCH64" 'aarch64 with [Nn][Ee][Oo][Nn]'
}

arm() {
    use_arm
    emulated arm arm-unknown-linux-gnueabihf "$QEMU_ARM" 'linux arm with'
    # shellcheck disable=SC2086
    knows_its_limits arm arm-unknown-linux-gnueabihf $QEMU_ARM "$targets/arm-unknown-linux-gnueabihf/debug/pulsefold"
}

# knows_its_limits NAME PLATFORM COMMAND...: a 32-bit program installs itself under BOINC's name for
# its platform, and refuses a search that its addresses cannot hold.
knows_its_limits() (
    mkdir -p "$work/$1-limits/project"
    cd "$work/$1-limits"
    "${@:3}" -qq install --no-gpu --project-dir project > /dev/null
    grep -q "_$2_" project/app_info.xml || fail "$1: install does not say $2"
    "${@:3}" -q simulate long.tim --nsamples 65536 --tsamp 0.0001
    truncate --size +1000M long.tim
    ! "${@:3}" -q search long.tim --science 2 --Pmin 0.002 --Pmax 0.0021 --bmin 16 --bmax 17 --backend cpu 2> said || fail "$1: no refusal"
    grep -q 'a 32-bit program can use only' said || fail "$1: $(cat said)"
    say "$1: installs as $2, and refuses a search that is too large"
)

# x86_32 NAME TARGET PLATFORM SUFFIX [WINE]: the checks of 32-bit x86, on the CPU and through OpenCL.
x86_32() {
    local program=$targets/$2/debug/pulsefold$4 science
    tests/runtimes.sh pocl32
    cross test "$2" -p boinc_api --features stand-in -- --test-threads 8
    say "$1: boinc_api passes its tests"
    cross build "$2" --config profile.dev.package.pulsefold_kernels.opt-level=1
    linux
    for science in 1 2; do
        local client=("${@:5}" "$targets/$2/debug/examples/rehearse$4")
        long_task $science
        LONG=1 MIDWAY=1 rehearse "$1-cpu" $science ' x86 with' "$program"
        client=("$PULSEFOLD_TEST_TOOLS/pocl32/run" "${client[@]}")
        LONG=1 MIDWAY=1 rehearse "$1-opencl" $science 'on device' "$program" --backend opencl
    done
    for science in pulses orbits; do
        rehearse "$1-cpu" $science ' x86 with' "$program" --backend cpu
        rehearse "$1-opencl" $science 'on device' "$program" --backend opencl
    done
    makes_the_same_tasks "$1" "${@:5}" "$program"
    knows_its_limits "$1" "$3" "${@:5}" "$program"
}

linux32() {
    use_linux32
    x86_32 linux32 i686-unknown-linux-gnu i686-pc-linux-gnu ""
}

windows32() {
    use_windows32
    x86_32 windows32 i686-pc-windows-gnu windows_intelx86 .exe "$WINE32"
}

# only_checked TARGET...
only_checked() {
    for target; do
        use_target "$target" check
        cross check "$target" --workspace --features boinc_api/stand-in
        say "$target: passes cargo check"
    done
}

macos() { only_checked aarch64-apple-darwin; }
android() { only_checked aarch64-linux-android armv7-linux-androideabi; }

[ $# -gt 0 ] || set -- windows windows32 linux32 aarch64 arm macos android
for part; do
    case $part in
        windows | windows32 | linux32 | aarch64 | arm | macos | android) "$part" ;;
        *) fail "no such part: $part" ;;
    esac
done
