#!/usr/bin/env bats
# The daemon as an ordinary user, where the whole host's /proc hides other users' processes.

load ../helpers
load ../daemon
load guest

# watch_as_nobody CAPABILITY...: on a process of root's.
watch_as_nobody() {
    use_nobody "$@"
    cp "$BUILD/memrecorderd" bin
    start_target api shared=16M ready stay
    target_section api | daemon_config
    # shellcheck disable=SC2016 # the inner shell expands it
    start_daemon unshare --mount sh -c 'mount -t proc -o hidepid=2 proc /proc && exec "$@"' sh \
        "${AS_NOBODY[@]}"
}

@test "without capabilities it finds its own user's processes alone" {
    watch_as_nobody
    start_subject "${AS_NOBODY[@]}" actor "name=$(tag api)" shared=4M ready stay
    await_metric 'resident_bytes api shared_memory' '== 4 * MiB'
    assert_metric 'processes api' '== 1'
    stop_daemon
}

@test "with the unit's capabilities it finds and classifies any" {
    watch_as_nobody sys_ptrace dac_read_search
    await_metric 'resident_bytes api shared_memory' '== 16 * MiB'
    stop_daemon
}
