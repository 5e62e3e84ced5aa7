#!/usr/bin/env bats
# Containers whose cgroups systemd manages, seen by the packaged unit and by the commands.

load ../../helpers
load ../../daemon
load ../../hotspot
load ../../recorder
load ../guest
load ../containers
load ../charges
load unit

setup() {
    containers_setup
    unit_setup
    need dbus-daemon
}

teardown() {
    stop_services
    unit_teardown
    containers_teardown
}

# assert_series NAME CONTAINER BYTES [PART]: metrics.txt has that value, within the slack.
assert_series() {
    grep "^memrecorder_cgroup_$1{" metrics.txt | grep "container=\"$2\"" |
        grep "${4:+part=\"$4\"}" | cut -d ' ' -f 2 >"$1.json"
    assert_near "$1.json" . "$3" "$SLACK"
}

is_forgotten() {
    scrape >metrics.txt && ! grep -qF "\"$1\"" metrics.txt
}

has_report() {
    compgen -G "$STATE/$1/*/report.json" >/dev/null
}

@test "the unit follows every container, exports its cgroup, and forgets one that has ended" {
    start_container early actor shared=16M ready stay
    configure 'containers = yes' </dev/null
    systemctl start memrecorderd
    await_metric 'resident_bytes early shared_memory' '== 16 * MiB'

    start_workload tmpfs
    grow_to_pause
    await_metric 'cgroup_part_bytes tmpfs' '> 176.5 * MiB'
    scrape >metrics.txt
    keep_output metrics.txt unit-metrics.txt
    local current
    current=$(<"$FOLDER/memory.current")
    assert_series current_bytes tmpfs "$current"
    assert_series working_set_bytes tmpfs "$current - $(charged inactive_file)"
    assert_series limit_bytes tmpfs "$LIMIT"
    assert_series reclaimable_bytes tmpfs "$(charged slab_reclaimable)"
    assert_series part_bytes tmpfs '176 * MiB' unmapped_shmem
    assert_series part_bytes early '16 * MiB' processes
    assert_metric 'cgroup_oom_kills_total tmpfs' '== 0'
    # Neither conmon nor a service is a container.
    assert_equal "$(grep -c '^memrecorder_target_up{' metrics.txt)" 2

    podman kill early
    wait_until is_forgotten early
    assert_metric 'target_up tmpfs' '== 1'
    stop_unit
}

@test "the unit counts the kill of another user's JVM, and keeps the report that explains it" {
    configure 'containers = yes' </dev/null
    systemctl start memrecorderd
    use_nobody
    start_workload jvm-heap
    await_metric 'heavy_samples_total jvm-heap' '> 0'
    resume
    await_container 137
    await_metric 'cgroup_oom_kills_total jvm-heap' '== 1'
    wait_until has_report jvm-heap
    stop_unit

    memrecorder report "$STATE/jvm-heap" --json report.json >summary.txt
    keep_output summary.txt unit-record.txt
    keep_output "$STATE"/jvm-heap/*/000001.jsonl unit.jsonl
    assert_names_container report.json
    assert_killed report.json "$PID" java heap
    assert_equal "$(json "$STATE"/jvm-heap/*/report.json .cgroup)" "$(json report.json .cgroup)"
}

@test "record sees the kill in a scope, which systemd removes as soon as it is empty" {
    record_to_the_end tmpfs 137 tmpfs-systemd
    assert_regex "$CGROUP" "^/machine.slice/libpod-$ID.scope$"
    assert_killed report.json "$PID" file_filler unmapped_shmem
}

@test "top has a row for a container and one for a service, with the kernel's PSS" {
    use_nobody
    start_service api actor anon=32M ready stay
    local service=$SUBJECT
    start_workload jvm-heap
    grow_to_pause
    memrecorder top --json top.json >top.txt
    keep_output top.txt top.txt
    assert_json top.json '[.rows[].pss_bytes] | . == (sort | reverse)' \
        '.rows[0] | [.name, .kind, .runtime] == ["jvm-heap", "container", "hotspot"]' \
        '[.rows[] | select(.name | test("^api")) | [.kind, .runtime]] == [["service", "native"]]' \
        'any(.rows[]; .kind == "program" and .name == "systemd")'
    assert_near top.json '.rows[0].pss_bytes' "$(proc_bytes "$PID" smaps_rollup Pss)" 2%
    assert_near top.json '.rows[0].to_limit_bytes' "$LIMIT - $(<"$FOLDER/memory.current")" "$SLACK"
    assert_near top.json '.rows[] | select(.name | test("^api")).pss_bytes' \
        "$(proc_bytes "$service" smaps_rollup Pss)" 2%
}
