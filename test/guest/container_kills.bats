#!/usr/bin/env bats
# Recordings of real containers, from outside, as they reach their limits.

load ../helpers
load ../hotspot
load ../recorder
load guest
load containers
load charges

@test "a JVM whose -Xmx is above the limit is killed for its heap" {
    record_to_the_end jvm-heap 137
    assert_killed report.json "$PID" java heap
    assert_json report.json '.findings[] | select(.cause == "oom_kill").remedy
        | capture("-Xmx(?<mib>[0-9]+)m").mib | tonumber | . > 96 and . < 176'
}

@test "a JVM with a small heap is killed for its direct buffers" {
    record_to_the_end jvm-direct 137
    assert_killed report.json "$PID" java off_heap_buffers
    assert_json report.json '.cgroup.last_minute | .after.libraries < .before.libraries + MiB' \
        "[.findings[].remedy | capture(\"MaxDirectMemorySize=(?<mib>[0-9]+)m\").mib | tonumber]
        | length > 0 and all(. * MiB < $LIMIT)"
}

@test "a small program is killed for its files in tmpfs" {
    record_to_the_end tmpfs 137
    assert_killed report.json "$PID" file_filler unmapped_shmem
}

@test "a container that is full of page cache is in no danger" {
    record_to_the_end page-cache 0
    assert_causes report.json page_cache
    assert_json report.json '.cgroup.oom_kills == 0' '.cgroup.last_minute.killed == false' \
        ".cgroup.current_bytes.peak_bytes > 0.98 * $LIMIT" \
        '.cgroup | .parts.other.mean_bytes < .current_bytes.mean_bytes * 0.02'
}

@test "a steady growth is told how soon it reaches the limit" {
    start_container leak leaker pages 1M 1G 4K
    start_recorder memrecorder record --container leak
    await_report 'any(.findings[]; .cause == "near_limit")'
    interrupt
    keep_output summary.txt leak-record.txt
    assert_causes report.json near_limit
    assert_replay_is_the_same

    # It grows by 1 MiB a second, so the room in MiB is the time in seconds.
    assert_near report.json '.findings[] | select(.cause == "near_limit").message
        | capture("reaches the limit in (?<m>[0-9]+)m(?<s>[0-9]+)s") | map_values(tonumber)
        | .m * 60 + .s' "($LIMIT - .cgroup.current_bytes.last_bytes) / MiB" 15%
}

@test "a container that is ended by SIGKILL had no OOM kill" {
    start_container api actor anon=64M ready stay
    start_recorder memrecorder record --cgroup "$CGROUP"
    podman kill api
    await_container 137
    await_exit 0
    assert_causes report.json
    assert_json report.json '.cgroup.oom_kills == 0' '.cgroup.last_minute.killed == false'
}
