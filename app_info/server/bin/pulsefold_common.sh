# shellcheck shell=sh disable=SC2034
# Read by the scripts that BOINC's daemons call. They lie in the project's bin/, with pulsefold.

bin=$(dirname "$0")
store=$bin/../pulsefold

# Sets task and split from the path of an output file. The server, not the volunteer, names that
# file TASK_REPLICA_rRANDOM_0 (an old one: TASK_REPLICA_0), and a task is SPLIT_NUMBER.
identify() {
    task=$(basename "$1" | sed -E 's/(_again[0-9]+)?_[0-9]+(_r[0-9]+)?_0$//')
    split=${task%_*}
}

# Exits with "try again later" if the daemon passed no arguments. For the assimilator any failure
# stops the daemon, so no result is lost in either case.
need_arguments() {
    [ $# -eq 0 ] || return 0
    echo "$(basename "$0"): called with no arguments; in config.xml, put nothing after its name" >&2
    exit 3
}

# Succeeds if an output file is there, and fails if the volunteer did not upload it. Exits with "try
# again later" if the whole upload folder is out of reach.
is_uploaded() {
    [ ! -f "$1" ] || return 0
    uploads=$(dirname "$(dirname "$1")")
    [ -z "$(ls -A "$uploads" 2>/dev/null)" ] || return 1
    echo "$(basename "$0"): the upload folder $uploads is missing or empty" >&2
    exit 3
}

# Runs `pulsefold validate` and exits as script_validator expects: 0 for valid, 1 for invalid, and
# 3, which is "try again later", if the fault is the server's.
judge() {
    status=0
    "$bin/pulsefold" validate "$@" || status=$?
    case $status in
        0) exit 0 ;;
        5) exit 1 ;;
        *) exit 3 ;;
    esac
}
