# What the tests of the daemon's metrics share. Load it after helpers and daemon.

# scripts/deps unpacks these and does not install them.
need_prometheus() {
    PATH=$PATH:$ROOT/build/tools/usr/bin
    need prometheus promtool
}

# start_target NAME STEP...: an actor that target_section NAME finds.
start_target() {
    start_subject actor "name=$(tag "$1")" "${@:2}"
}

# target_section NAME [SETTING...]
target_section() {
    printf '%s\n' "[target $1]" "name = actor name=$(tag "$1")" 'interval = 100ms' "${@:2}"
}

# assert_clean FILE: promtool has nothing to say of these metrics.
assert_clean() {
    run promtool check metrics <"$1"
    assert_success
    assert_output ''
}
