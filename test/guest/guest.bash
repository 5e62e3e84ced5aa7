# For tests that change the kernel's settings, which they may do only in the guest of
# scripts/guest. Load it after helpers.

CGROUPS=/sys/fs/cgroup
# shellcheck disable=SC2034 # the tests use it
YAMA=/proc/sys/kernel/yama/ptrace_scope

guest_setup() {
    common_setup
    SETTINGS=()
    grep -qwF memrecorder.guest /proc/cmdline ||
        skip "needs a kernel that it may change: run 'make test-guest'"
    GROUP=test-${SCRATCH##*.}
}

setup() {
    guest_setup
}

teardown() {
    local setting
    common_teardown
    for setting in "${SETTINGS[@]}"; do
        echo "${setting#*=}" >"${setting%%=*}"
    done
    [[ -z ${GROUP-} || ! -d $CGROUPS/$GROUP ]] ||
        wait_until find "$CGROUPS/$GROUP" -depth -type d -delete
}

# set_kernel FILE VALUE: until the test ends. Of a list of choices, the file shows one in brackets.
set_kernel() {
    SETTINGS=("$1=$(sed 's/.*\[\(.*\)\].*/\1/' "$1")" "${SETTINGS[@]}")
    echo "$2" >"$1"
}

# in_group PATH: sets the array IN_GROUP to a prefix that runs a command in that cgroup under $GROUP.
in_group() {
    mkdir -p "$CGROUPS/$GROUP/$1"
    # shellcheck disable=SC2016,SC2034 # the inner shell expands it, and the tests use it
    IN_GROUP=(sh -c 'echo $$ >"$0" && exec "$@"' "$CGROUPS/$GROUP/$1/cgroup.procs")
}
