#!/usr/bin/env bats
# Real cgroups: the daemon's targets, and limits on swap.

load ../helpers
load ../daemon
load guest

# start_in PATH COMMAND...
start_in() {
    in_group "$1"
    start_subject "${IN_GROUP[@]}" "${@:2}"
}

watch_group() {
    printf '[target api]\ncgroup = %s\ninterval = 500ms\n' "$1" | daemon_config 'cpu_budget = 50%'
    start_daemon "${@:2}"
}

@test "a target is a cgroup and all below it, and its anonymous memory is what the kernel charges" {
    start_in other actor anon=64M ready stay
    echo +memory >"$CGROUPS/$GROUP/cgroup.subtree_control"
    start_in api/web actor anon=32M fork=2 ready stay
    start_in api/jobs/nightly actor anon=16M ready stay
    watch_group "$GROUP/api"
    await_metric 'processes api' '== 4'
    local charged
    charged=$(awk '$1 == "anon" { print $2 }' "$CGROUPS/$GROUP/api/memory.stat")
    await_metric 'anon_swap_bytes api' "> $charged - MiB && value < $charged + MiB"
    assert_metric 'rss_bytes api' '> (3 * 32 + 15) * MiB'
    stop_daemon
}

@test "a cgroup that comes, goes and comes again gives two runs" {
    watch_group "/$GROUP/api"
    assert_metric 'target_up api' '== 0'
    start_in api actor anon=8M ready stay
    await_metric 'target_up api' '== 1'
    echo 1 >"$CGROUPS/$GROUP/api/cgroup.kill"
    wait_until rmdir "$CGROUPS/$GROUP/api"
    await_metric 'target_up api' '== 0'
    start_in api actor anon=32M ready stay
    await_metric 'rss_bytes api' '> 31 * MiB'
    assert_metric 'runs_total api' '== 2'
    stop_daemon
}

@test "a process is found in a threaded group, and is measured while it is frozen" {
    mkdir -p "$CGROUPS/$GROUP/api/threads"
    echo threaded >"$CGROUPS/$GROUP/api/threads/cgroup.type"
    start_in api/threads actor shared=16M threads=2 ready stay
    echo 1 >"$CGROUPS/$GROUP/api/cgroup.freeze"
    wait_until grep -qx 'frozen 1' "$CGROUPS/$GROUP/api/cgroup.events"
    watch_group "$GROUP/api"
    await_metric 'resident_bytes api shared_memory' '== 16 * MiB'
    assert_metric 'processes api' '== 1'
    stop_daemon
}

@test "from a cgroup namespace, the host's tree is read where it is mounted read-only" {
    start_in api actor shared=16M ready stay
    in_group daemon
    mkdir host
    watch_group "$SCRATCH/host/$GROUP/api" "${IN_GROUP[@]}" unshare --mount --cgroup \
        sh -c "mount -o bind,ro $CGROUPS host && exec \"\$@\"" sh
    await_metric 'resident_bytes api shared_memory' '== 16 * MiB'
    stop_daemon
}

@test "a parent's memory.swap.max of 0 is named as what keeps pages in" {
    start_in api page_kinds anon 32M
    echo 0 >"$CGROUPS/$GROUP/memory.swap.max"
    run memrecorder disclaim --pid "$SUBJECT" --range "$(fact block)" --json out.json
    assert_error 3 cgroup
    assert_json out.json '.skipped == [{reason: "no_swap", bytes: (32 * MiB)}]'
    memrecorder doctor --pid "$SUBJECT" --json doctor.json
    assert_json doctor.json \
        '.checks[] | select(.name == "swap") | .status == "missing" and (.remedy | test("swap.max"))'
}

@test "under memory.swap.max, what fits goes, and the kernel counts the same" {
    start_in api page_kinds anon 32M
    echo 8M >"$CGROUPS/$GROUP/memory.swap.max"
    memrecorder disclaim --pid "$SUBJECT" --range "$(fact block)" --json out.json
    assert_near out.json .paged_out_bytes '8 * MiB' MiB
    assert_near out.json .paged_out_bytes "$(<"$CGROUPS/$GROUP/memory.swap.current")" '256 * KiB'
    assert_near out.json '.skipped[] | select(.reason == "no_swap").bytes' '24 * MiB' MiB
    advance
    await intact
}
