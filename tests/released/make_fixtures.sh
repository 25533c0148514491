#!/usr/bin/env bash
# Stores what a released program writes and accepts in fixtures/VERSION/, from simulated data.
#     tests/released/make_fixtures.sh PROGRAM
# Run it once for each release, on Linux with Python, jq, qemu-user, cc, PoCL and the OpenCL headers.
# A release's folder is never made again: a test that fails has found a broken promise.
set -euo pipefail
export LC_ALL=C

program=$(realpath "${1:?usage: make_fixtures.sh PROGRAM}")
here=$(realpath "$(dirname "$0")")
version=$("$program" --version | cut -d ' ' -f 2)
work=$(realpath "$(mktemp -d)")
trap 'rm -rf "$work"' EXIT
new=$work/new
export PULSEFOLD_CACHE_DIR=$work/cache

fail() {
    echo "make_fixtures.sh: $*" >&2
    exit 1
}

pulsefold() { "$program" -qq "$@" >/dev/null; }

# overwrite FILE DISTANCE: writes the standard input over FILE, this many bytes before its end.
overwrite() {
    dd of="$1" bs=1 seek=$(($(stat -c %s "$1") - $2)) conv=notrunc status=none
}

# add_level FILE BYTES LEVEL: adds LEVEL to the last 8192 samples of FILE, which have BYTES each.
add_level() {
    python3 - "$@" <<'END'
import sys
size, level = int(sys.argv[2]), int(sys.argv[3])
with open(sys.argv[1], "r+b") as file:
    file.seek(-8192 * size, 2)
    samples = [int.from_bytes(file.read(size), "little") + level for _ in range(8192)]
    file.seek(-8192 * size, 2)
    file.write(b"".join((x % 256**size).to_bytes(size, "little") for x in samples))
END
}

make_inputs() {
    local series=(--nsamples 8192 --tsamp 0.002 --period 0.1371 --ducy 0.05)
    local bank=(--tsamp 0.002 --period 0.1371 --ducy 0.05 --dm 50 --snr 30)
    pulsefold simulate dm10.tim "${series[@]}" --dm 10 --seed 1 --snr 14 --hum 50 --acc 30000
    pulsefold simulate dm20.tim "${series[@]}" --dm 20 --seed 2 --snr 25 --hum 50 --acc 30000
    pulsefold simulate dm30.tim "${series[@]}" --dm 30 --seed 3 --snr 14 --hum 50 --acc 30000
    pulsefold simulate u8.tim "${series[@]}" --seed 4 --nbits 8
    pulsefold simulate i8.tim "${series[@]}" --seed 10 --nbits 8
    pulsefold simulate u16.tim "${series[@]}" --seed 5 --nbits 16
    pulsefold simulate i16.tim "${series[@]}" --seed 11 --nbits 16
    # Simulated integers never use their top bit. These levels set it in about half of the samples,
    # so that a build that mixes up signed and unsigned gets another result.
    add_level u8.tim 1 64
    add_level i8.tim 1 -64
    add_level u16.tim 2 28672
    add_level i16.tim 2 -4096
    pulsefold simulate slow.tim --nsamples 16384 --tsamp 0.004 --seed 6 --nbits 8 --period 1.2345,2.9
    # A run of zeros is taken for padding, and four bytes of 255 are a NaN. Both are filled in.
    pulsefold simulate gaps.inf "${series[@]}" --seed 7
    head -c 1600 /dev/zero | overwrite gaps.dat 20000
    printf '\377\377\377\377' | overwrite gaps.dat 4000
    pulsefold simulate narrow.fil "${bank[@]}" --nsamples 4099 --nchans 8 --seed 8
    # Data is hashed in pieces of 128 KiB, and this file gives more than one.
    pulsefold simulate wide.fil "${bank[@]}" --nsamples 9000 --nchans 16 --seed 9 --hum 50 --nbits 4
    pulsefold simulate dirty.fil "${bank[@]}" --nsamples 9000 --nchans 16 --seed 12 --rfi usual
    echo '50 0.5 2' >mains.zaplist
    cat >ranges.yaml <<'END'
dereddening: {rmed_width: 2.0}
ranges:
  - name: short
    ffa_search: {period_min: 0.07, period_max: 0.2, bins_min: 32, bins_max: 40}
  - name: long
    ffa_search: {period_min: 0.2, period_max: 1.0, bins_min: 90, bins_max: 110}
candidate_filters: {remove_harmonics: true, max_number: 3}
END
}

# job NAME TASKS OPTION...: stores a split with its results, and what `merge` makes of them.
job() {
    local folder=$new/jobs/$1 tasks=$2 task
    shift 2
    mkdir -p "$folder/merged"
    echo "$*" >"$folder/options"
    pulsefold split "$@" --tasks "$tasks" --out "$folder/split"
    rm -r "$folder/split/boinc"
    for task in "$folder"/split/tasks/*; do
        (cd "$task" && pulsefold task --backend cpu)
    done
    rm -rf "$work/merged"
    pulsefold merge "$folder/split" --out "$work/merged"
    cp "$work"/merged/{result,*.csv} "$folder/merged"
    if [ "$tasks" -gt 1 ]; then
        cp "$work/merged/candidate_0000.json" "$folder/merged"
    fi
    grep -q '^peak ' "$folder/merged/result" || fail "$folder has no peak"
}

# Whether a checkpoint has a finished trial, and one that stopped inside its second range with
# peaks from the first and with scores that are yet to become peaks.
is_half_done() {
    sed -n 3p "$1" | jq -e '(.finished | length > 0) and any(.begun[];
        .range > 0 and (.result.peaks | length > 0) and any(.widths[]; .points | length > 0))' >/dev/null
}

# interrupt CHECKPOINT COMMAND...: runs the command in short steps until its checkpoint is half done.
# Where a step ends is a matter of timing, so a run that gets to its end is started again.
# A worker reports an unfinished trial ten times a second, so an emulator must slow these small ones.
interrupt() {
    local checkpoint=$1 status
    shift
    for _ in $(seq 100); do
        status=0
        PULSEFOLD_LAUNCHER=qemu-$(uname -m) \
            pulsefold "$@" --backend cpu --threads 1 --checkpoint-period 0 --exit-after 0 || status=$?
        case $status in
            0) ;;
            85) if is_half_done "$checkpoint"; then return; fi ;;
            *) fail "$* exited with $status" ;;
        esac
    done
    fail "$* never stopped half done"
}

# checkpoints NAME: stores a checkpoint of the job's `search`, and one of its last task.
checkpoints() {
    local folder=$new/jobs/$1 options
    local tasks=("$folder"/split/tasks/*)
    read -ra options <"$folder/options"
    interrupt "$work/$1.search/checkpoint" search "${options[@]}" --out "$work/$1.search"
    cp "$work/$1.search/checkpoint" "$folder/search.checkpoint"
    cp -R "${tasks[-1]}" "$work/$1.task"
    (cd "$work/$1.task" && interrupt checkpoint task)
    cp "$work/$1.task/checkpoint" "$folder/task.checkpoint"
}

make_jobs() {
    local periods=(--Pmin 0.1 --Pmax 0.2 --bmin 32 --bmax 36) bits
    local everything=(--config ranges.yaml --zap mains.zaplist --acc -30000:30000:30000 --max-peaks 12)
    job series-f32 2 dm10.tim dm20.tim dm30.tim "${everything[@]}"
    job series-u8 1 u8.tim "${periods[@]}"
    job series-u16 1 u16.tim "${periods[@]}" --clip 3
    job series-i8 1 i8.tim --signed "${periods[@]}" --smin 3
    job series-i16 1 i16.tim --signed "${periods[@]}" --keep-harmonics
    job series-gaps 1 gaps.inf "${periods[@]}"
    job series-defaults 1 slow.tim --science 1
    job filterbank-8bit 2 wide.fil --science 1 --dm 25:75:25 --mask-channels 3 --downsample 1 \
        "${everything[@]}"
    for bits in 1 2 4; do
        job "filterbank-${bits}bit" 1 narrow.fil --science 1 --dm 0:100 "${periods[@]}" --data-bits $bits
    done
    job filterbank-cleaned 1 wide.fil --science 1 --dm 50 --Pmin 0.128 --Pmax 0.2 --bmin 24 --bmax 28 \
        --zero-dm --clip 4 --subbands 4 --downsample 2 --mask-freqs 1300:1310
    job science2-defaults 1 slow.tim
    job science2-series 2 dm10.tim dm20.tim dm30.tim --science 2 "${everything[@]}"
    job science2-filterbank 2 dirty.fil --dm 25:75:25 "${periods[@]}"
    checkpoints series-f32
    checkpoints filterbank-8bit
}

# Stores a project's folder that has another app, before and after `install`.
make_install() {
    local project=$work/data/projects/example.org_pulsars copy
    mkdir -p "$project" "$new/install"
    echo 'This stands in for a program.' >"$project/other_7"
    cat >"$project/app_info.xml" <<'END'
<app_info>
    <app><name>other</name></app>
    <file_info><name>other_7</name><executable/></file_info>
    <app_version>
        <app_name>other</app_name>
        <version_num>7</version_num>
        <file_ref><file_name>other_7</file_name><main_program/></file_ref>
    </app_version>
</app_info>
END
    cp -R "$project" "$new/install/before"
    pulsefold install --project-dir "$project" --no-gpu --app-name pulsars --threads 3
    for copy in "$project/pulsefold_${version}_"*; do
        cp "$project/other_7" "$copy"
    done
    cp -R "$project" "$new/install/after"
}

# card NAME SETTING...: installs the test driver as a vendor. devices.rs poses the same cards.
card() {
    local library=$work/vendors/lib$1.so
    cp "$work/driver.so" "$library"
    echo "$library" >"$work/vendors/$1.icd"
    shift
    printf '%s\n' devices=1 watchdog_ms=2000 "$@" "pocl=$(cat /etc/OpenCL/vendors/pocl.icd)" \
        "cache=$work" >"$library.conf"
}

# list_devices NAME: stores the list, with each path cut down to its file's name.
list_devices() {
    OCL_ICD_VENDORS=$work/vendors "$program" devices --format json |
        sed -E 's#([" ])/[^" ]*/#\1#g' >"$new/devices/$1.json"
}

make_devices() {
    local amd=(name=Tahiti 'vendor=Advanced Micro Devices, Inc.' driver=1800.11
        'platform=AMD Accelerated Parallel Processing' 'version=OpenCL 1.2 AMD-APP (1800.11)'
        units=32 clock_mhz=925 local_kib=32 work_group=256 memory_mib=3072
        extensions=cl_amd_device_attribute_query)
    mkdir "$work/vendors" "$new/devices"
    list_devices none
    cc -shared -fPIC -pthread "$here/../opencl_double/driver.c" -ldl -o "$work/driver.so"
    card a 'name=GeForce 9400 GT' 'vendor=NVIDIA Corporation' driver=340.108 \
        'platform=NVIDIA CUDA' 'version=OpenCL 1.0 CUDA' units=2 clock_mhz=1400 local_kib=16 \
        work_group=512 memory_mib=512 capability=11 extensions=cl_nv_device_attribute_query
    card b "${amd[@]}"
    card c "${amd[@]}" broken=says_unavailable
    card d "${amd[@]}" broken=no_devices
    echo libabsent.so >"$work/vendors/e.icd"
    list_devices cards
}

# The flags in a help text on the standard input, and FLAG=VALUE for each value that it lists.
flags_in_help() {
    awk '/^ +(-[A-Za-z], )?--[A-Za-z]/ && !/^       / {
            for (i = 1; $i ~ /^-/; i++) { flag = $i; sub(/[,.[].*/, "", flag); print flag }
        }
        /^ +- [a-z0-9-]+(:|$)/ { sub(/:/, "", $2); print flag "=" $2 }
        sub(/.*\[possible values: /, "") {
            gsub(/[],]/, "")
            for (i = 1; i <= NF; i++) print flag "=" $i
        }'
}

# The flags, aliases and values of a command that its help leaves out.
hidden_flags() {
    case $1 in
        search | split) echo --pmin --pmax --rmed-width --rmed-minpts ;;
        install) echo --app --url ;;
        uninstall) echo --url ;;
        bench) echo --variant --lanes ;;
        validate) echo --recompute=all ;;
    esac
    case $1 in
        split) echo --reference={core,cpu,h100,2e11} ;;
        search | task | demo | selftest | bench)
            echo --nthreads --tt --sbs --hp --device=all --device=0,2 "${TUNING_WORDS[@]/ /=}"
            ;;
    esac
}

# accepted COMMAND FLAG: prints them as a line that the program accepts, with a value if it needs one.
accepted() {
    local value
    for value in '' =1 =2 =sigproc; do
        if "$program" "$1" "$2$value" --help 2>/dev/null | grep '^Usage:' >/dev/null; then
            echo "$1 $2$value"
            return
        fi
    done
    # A flag with a list of values gets a line for each of them.
    "$program" "$1" --help | flags_in_help | grep -e "^$2=" >/dev/null || fail "$1 refuses $2"
}

make_flags() {
    local command flag
    for command in $("$program" --help | awk '/^  [a-z]/ && $1 != "help" { print $1 }') worker probe; do
        for flag in $("$program" "$command" --help | flags_in_help) $(hidden_flags "$command"); do
            accepted "$command" "$flag"
        done
    done >"$work/flags"
    printf '%s\n' -h --help -V --version -v --verbose -q --quiet >>"$work/flags"
    sort -u "$work/flags" >"$new/flags.txt"
}

# The words of an option file, which a command line takes too.
TUNING_WORDS=('-threads 1' '-nthreads 1' '-ffa_block 64' '-ffa_block_fetch 32' '-launch_ms 20' '-tt 20'
    '-max_buffer 128' '-sbs 128' '-instances_per_device 2' -use_sleep '-use_sleep_ex 5' -no_use_sleep
    -no_caching -no_defaults_scaling -high_priority -hp -cpu_lock '-cpu_lock_fixed_cpu 0' -no_cpu_lock
    -cpu_fallback '-retry_delay 5')
# AstroPulse's options that are accepted and mean nothing here, and the words that set the log's level.
OTHER_WORDS=('-unroll 4' -skip_ffa_precompute -exit_check -gpu_lock '-total_gpu_instances_num 2'
    '-tune 1 64 4 1' '-oclfft_plan 256 16 64' -oclfft_tune_{gr,lr,wg,ls,bn,cw}' 16'
    -q -quiet -v -vv -verbose '-v 0' '-v 2' '-v 1')

[ ! -e "$here/fixtures/$version" ] || fail "the fixtures of $version exist"
mkdir -p "$new/inputs"
cd "$new/inputs"
make_inputs
make_jobs
make_install
make_devices
make_flags
printf '%s\n' "${TUNING_WORDS[@]}" "${OTHER_WORDS[@]}" >"$new/option_words.txt"
if grep -rlF -e "$work" -e "$here" "$new"; then
    fail "those files hold a path of this computer"
fi
find "$new" -type f -exec chmod 644 {} +
mkdir -p "$here/fixtures"
cp -R "$new" "$here/fixtures/$version"
