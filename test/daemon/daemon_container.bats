#!/usr/bin/env bats
# What the daemon needs in a container, as far as namespaces and capabilities can show it.

load ../helpers
load ../daemon

setup() {
    common_setup
    need_namespaces
    use_nobody
    chmod 777 .
    make_file data 4
    chmod 644 data
    chown "$NOBODY" data
    start_subject "${AS_NOBODY[@]}" actor "name=$(tag api)" file=data small=8M ready stay
}

# start_contained CAPABILITIES [PREFIX...]: starts the daemon as root with only those capabilities.
# It shares the host's pid namespace.
start_contained() {
    start_daemon unshare --mount --ipc --uts --cgroup "${@:2}" \
        setpriv --no-new-privs --inh-caps -all --bounding-set "-all$1"
}

@test "in a pid namespace of its own, the daemon finds nothing" {
    {
        target_section api
        printf '[target inside]\nname = ^sleep 9999$\n'
    } | daemon_config
    start_daemon unshare --pid --fork --kill-child --mount-proc sh -c 'sleep 9999 & exec "$@"' sh
    await_metric 'target_up inside' '== 1'
    assert_metric 'runs_total api' '== 0'
}

@test "without capabilities, another user's process has RSS and no categories" {
    target_section api | daemon_config
    start_contained ''
    await_log 'api: the pages of process .* may not be examined'
    await_metric 'observed_seconds_total api' '> 0'
    assert_metric 'rss_bytes api' '> 8 * MiB'
    refute metric resident_bytes api
}

@test "SYS_PTRACE and DAC_READ_SEARCH give the categories" {
    target_section api | daemon_config
    start_contained ,+sys_ptrace,+dac_read_search
    await_metric 'resident_bytes api malloc_arenas' '> 8 * MiB'
}

@test "SYS_NICE and FOWNER as well allow disclaim" {
    need_page_out
    target_section api 'disclaim = mapped_files' 'disclaim_every = 100ms' \
        'disclaim_after = 100ms' | daemon_config 'cpu_budget = 100%'
    start_contained ,+sys_ptrace,+dac_read_search,+sys_nice,+fowner
    await_metric 'disclaim_paged_out_bytes_total api mapped_files' '> 2 * MiB'
}

@test "a cgroup is read from wherever its tree is mounted, read-only" {
    mkdir -p tree/api.scope host
    echo "$SUBJECT" >tree/api.scope/cgroup.procs
    printf '[target api]\ncgroup = %s\n' "$SCRATCH/host/api.scope" | daemon_config
    start_contained ,+sys_ptrace,+dac_read_search sh -c 'mount -o bind,ro tree host && exec "$@"' sh
    await_metric 'resident_bytes api malloc_arenas' '> 8 * MiB'
}

# The namespace has only loopback. 127.0.0.2 plays the part of a pod's address.
@test "in a network namespace, another address is served only if listen says so" {
    need ip nsenter
    for case in '127.0.0.1 7' '0.0.0.0 0'; do
        target_section api | daemon_config "listen = ${case% *}:9747"
        start_contained '' --net sh -c 'ip link set lo up && exec "$@"' sh
        run "-${case#* }" nsenter --target "$DAEMON" --net \
            curl -sf --noproxy '*' http://127.0.0.2:9747/metrics
        kill "$DAEMON"
        wait_until has_ended "$DAEMON"
    done
    assert_line --partial memrecorder_target_up
}
