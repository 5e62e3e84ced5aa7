#!/usr/bin/env bats
# Snapshots of real containers, beside the kernel's files and Podman's own figures.

load ../helpers
load ../hotspot
load ../recorder
load guest
load containers
load charges

@test "a JVM's arrays are in the heap" {
    echo "# $(podman --version), $(crun --version | head -n 1)" >&3
    snapshot_at_pause jvm-heap
    assert_near snapshot.json .cgroup.breakdown.heap '152 * MiB' '6 * MiB'
}

@test "a JVM's direct buffers are in malloc's memory, and not in the heap" {
    snapshot_at_pause jvm-direct
    assert_near snapshot.json '.cgroup.breakdown | .malloc_large + .malloc_arenas' \
        '160 * MiB' '6 * MiB'
    assert_json snapshot.json '.cgroup.breakdown.heap < 12 * MiB'
}

# anonymous_in_files REGEX: how much of the process's mappings of such files is private copies.
anonymous_in_files() {
    awk -v path="$1" '/^[0-9a-f]+-/ { is_file = $6 ~ path }
        is_file && $1 == "Anonymous:" { sum += $2 } END { print sum * 1024 }' "/proc/$PID/smaps"
}

@test "of files that another cgroup has read first, only the private copies are charged" {
    need java
    java -version
    start_workload jvm-heap
    memrecorder snapshot --container jvm-heap --json snapshot.json >/dev/null
    (($(charged file_mapped) < 1 << 20))
    assert_near snapshot.json .cgroup.breakdown.libraries "$(anonymous_in_files '[.]so')" "$SLACK"
    assert_near snapshot.json '.cgroup.breakdown | .libraries + .shared_classes + .mapped_files' \
        "$(anonymous_in_files ^/)" "$SLACK"
}

@test "closed files in tmpfs are unmapped_shmem, and cannot be reclaimed" {
    snapshot_at_pause tmpfs
    assert_near snapshot.json .cgroup.parts.unmapped_shmem '176 * MiB' "$SLACK"
    assert_json snapshot.json '.cgroup.reclaimable_bytes < 2 * MiB'
    assert_causes snapshot.json near_limit
}

@test "files that were read again fill the working set, and are no danger" {
    snapshot_at_pause page-cache
    assert_json snapshot.json ".cgroup.parts.page_cache > 0.9 * $LIMIT" \
        ".cgroup.reclaimable_bytes > 0.9 * $LIMIT" ".cgroup.working_set_bytes > $LIMIT / 4"
    assert_causes snapshot.json page_cache
}

@test "pages that forks share count once, and an id or a path finds the container too" {
    start_container forks actor anon=64M shared=32M fork=3 ready stay
    local target
    for target in "--container=${ID:0:8}" "--cgroup=$CGROUP" "--cgroup=$FOLDER"; do
        memrecorder snapshot "$target" --json snapshot.json
        assert_adds_up snapshot.json
        assert_agrees_with_kernel snapshot.json
        assert_json snapshot.json '.cgroup.container == "forks"' '.totals.rss_bytes > 4 * 64 * MiB'
        assert_near snapshot.json .cgroup.breakdown.shared_memory '32 * MiB' "$SLACK"
        assert_near snapshot.json .cgroup.parts.processes '96 * MiB' '2 * MiB'
    done
    run memrecorder snapshot --container absent
    assert_failure
    assert_line --regexp "${ID:0:12} +forks"
}

@test "with --pid, a process under a limit gets one line, and another gets none" {
    start_container api actor anon=64M ready stay
    memrecorder snapshot --pid "$PID" --json snapshot.json
    assert_json snapshot.json '.cgroup.is_target == false'
    assert_agrees_with_kernel snapshot.json
    COLUMNS=200 memrecorder snapshot --pid "$PID" >snapshot.txt
    keep_output snapshot.txt pid-snapshot.txt
    run -0 grep -iE 'cgroup|limit|charged' snapshot.txt
    assert_equal "${#lines[@]}" 1
    assert_output --regexp '^Cgroup: +working set 6[0-9.]+ MiB, .* of its limit of 192.0 MiB'

    start_subject actor ready stay
    memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    assert_json snapshot.json '.cgroup == null'
}
