#!/bin/sh
# Submits the tasks of the split that this kit lies in. Run it in the root of the BOINC project.
# It is safe to run again: it sends only what has not been sent, and with the last run's values
# of the first four of these variables.
#
#   APP        the application's name (pulsefold)
#   QUORUM     results that must agree (2)
#   RECOMPUTE  trials of each result that the validator recomputes (1)
#   DAYS       the deadline (7)
#   AGAIN      a file of task names, as `pulsefold merge` lists them: send just those once more
set -eu

fail() {
    echo "create_work.sh: $*" >&2
    exit 1
}

[ -x bin/create_work ] || fail "run this in the root of the BOINC project"
bin/pulsefold campaign submit --help > /dev/null 2>&1 ||
    fail "bin/pulsefold is missing or older than this kit; copy the new program and the kit's bin/ there"
bin/pulsefold campaign submit ${APP:+"--app=$APP"} ${QUORUM:+"--quorum=$QUORUM"} \
    ${RECOMPUTE:+"--recompute=$RECOMPUTE"} ${DAYS:+"--days=$DAYS"} ${AGAIN:+"--again=$AGAIN"} \
    -- "$(dirname "$0")/.." || exit 1
