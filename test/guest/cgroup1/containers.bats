#!/usr/bin/env bats
# Real containers under cgroups of version 1.

load ../../helpers
load ../../hotspot
load ../../recorder
load ../guest
load ../containers
load ../charges

setup() {
    containers_setup
    [[ -d $CGROUPS/memory ]] || skip "needs cgroups of version 1: run 'make test-guest'"
}

@test "a snapshot has the kernel's figures, and a JVM's arrays are in the heap" {
    snapshot_at_pause jvm-heap jvm-heap-v1
    assert_near snapshot.json .cgroup.breakdown.heap '152 * MiB' '6 * MiB'
    memrecorder snapshot --pid "$PID" --json snapshot.json
    assert_json snapshot.json ".cgroup | .is_target == false and .limit_bytes == $LIMIT"
}

@test "a container that is full of page cache is in no danger" {
    snapshot_at_pause page-cache page-cache-v1
    assert_causes snapshot.json page_cache
}

@test "a small program is killed for its files in tmpfs" {
    record_to_the_end tmpfs 137 tmpfs-v1
    assert_killed report.json "$PID" file_filler unmapped_shmem
}
