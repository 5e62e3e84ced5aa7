#!/usr/bin/env bats
# The unit, its user and its drop-ins, as `make install` lays them out, under a real systemd.

load ../../helpers
load ../../daemon
load ../../hotspot
load ../guest
load unit

setup() {
    guest_setup
    unit_setup
    use_nobody
}

teardown() {
    stop_services
    unit_teardown
    common_teardown
}

# service_section NAME [SETTING...]
service_section() {
    printf '%s\n' "[target $1]" "cgroup = system.slice/$1.service" 'interval = 500ms' "${@:2}"
}

@test "with the packaged config, it starts as its own user, confined, and serves loopback alone" {
    need ss
    echo "# $(systemctl --version | head -n 1)" >&3
    systemctl start memrecorderd
    assert_metric build_info '== 1'
    assert_equal "$(ss -Hltn | awk '{ print $4 }')" 127.0.0.1:9747
    assert_equal "$(stat -c '%U %a' "$STATE")" 'memrecorder 700'
    run -0 cat "/proc/$(property MainPID)/status"
    assert_line --regexp "^Uid:(.$(id -u memrecorder)){4}$"
    assert_line --regexp '^Seccomp:.2$'
    # These are the bits of CHECKPOINT_RESTORE, SYS_PTRACE and DAC_READ_SEARCH.
    assert_line --regexp "^CapEff:.$(printf %016x $((1 << 40 | 1 << 19 | 1 << 2)))$"
    stop_unit
    refute scrape
}

@test "it follows another user's service by category, reloads, stops, and its recording opens" {
    start_service api actor shared=16M small=8M ready stay
    start_service jobs actor shared=4M ready stay
    service_section api | configure 'cpu_budget = 50%'
    systemctl start memrecorderd
    await_metric 'resident_bytes api shared_memory' '== 16 * MiB'
    assert_metric 'resident_bytes api malloc_arenas' '> 8 * MiB'

    local pid
    pid=$(property MainPID)
    service_section jobs >>"$CONFIG"
    systemctl reload memrecorderd
    await_metric 'resident_bytes jobs shared_memory' '== 4 * MiB'
    echo 'intervall = 1s' >>"$CONFIG"
    refute systemctl reload memrecorderd
    assert_equal "$(property ActiveState) $(property MainPID)" "active $pid"
    assert_metric 'runs_total api' '== 1'

    stop_unit
    /usr/bin/memrecorder report "$STATE/api" --json report.json
    assert_json report.json '.categories.shared_memory.rss.peak_bytes == 16 * MiB'
    assert_json "$STATE"/api/*/report.json '.categories.shared_memory.rss.peak_bytes == 16 * MiB'
}

@test "a daemon that is killed is restarted, and one with a bad config is not" {
    systemctl start memrecorderd
    kill -KILL "$(property MainPID)"
    wait_until property_is NRestarts 1
    await_metric build_info '== 1'
    stop_unit

    configure 'intervall = 1s' </dev/null
    refute systemctl start memrecorderd
    assert_equal "$(property ActiveState) $(property ExecMainStatus)" 'failed 2'
}

@test "with disclaim.conf, it pages out another user's file and anonymous memory" {
    make_file data 4
    chmod 644 data
    start_service api actor file=data small=8M ready stay
    add_drop_in disclaim
    service_section api 'disclaim = mapped_files, malloc_arenas' 'disclaim_every = 500ms' \
        'disclaim_after = 100ms' | configure 'cpu_budget = 100%'
    systemctl start memrecorderd
    await_metric 'disclaim_paged_out_bytes_total api mapped_files' '> 2 * MiB'
    await_metric 'disclaim_paged_out_bytes_total api malloc_arenas' '> 4 * MiB'
    (($(proc_bytes "$SUBJECT" status VmSwap) > 4 << 20))
    stop_unit
}

@test "it finds the heap of another user's JVM, and with trim.conf it trims that JVM" {
    need java javac
    CLASSPATH=$SCRATCH/classes compile_class Fragments
    start_service api java -cp classes -Xmx32m -Xint -XX:+UseSerialGC Fragments
    service_section api | configure 'cpu_budget = 100%'
    systemctl start memrecorderd
    await_metric 'resident_bytes api heap' '> 0'
    assert_metric 'resident_bytes api code_cache' '> 0'
    stop_unit
    assert_json "$STATE"/api/*/report.json '.target.runtime == "hotspot"' \
        'all(.warnings[]; .code | IN("file_unreachable", "memory_unreadable") | not)'

    local before
    before=$(proc_bytes "$SUBJECT" status RssAnon)
    add_drop_in trim
    service_section api 'trim_every = 1s' 'disclaim_after = 100ms' | configure 'cpu_budget = 100%'
    systemctl start memrecorderd
    await_metric 'trim_released_bytes_total api' '> 20 * MiB'
    (($(proc_bytes "$SUBJECT" status RssAnon) < before - (20 << 20)))
    stop_unit
}
