#!/usr/bin/env bats
# unmapped_shmem, huge_pages, lazy_free and locked. hugetlb needs a pool: see test/guest.

load ../helpers
load ../recorder

# await_unmapped MIB: the recording comes to show that much.
await_unmapped() {
    await_report ".footprint.unmapped_shmem.last_bytes | . >= $1 * MiB and . < $1 * MiB + 64 * KiB"
}

@test "a memfd or a file in /dev/shm that is not mapped shows in snapshots and recordings" {
    local kind
    for kind in written shm; do
        [[ $kind != shm || $(stat -fc %T /dev/shm) == tmpfs ]] || skip "needs tmpfs on /dev/shm"
        start_subject shmem_holder "$kind" 32M
        run -0 memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
        assert_output --regexp 'unmapped_shmem +32.0 MiB'
        assert_json snapshot.json '.totals | .unmapped_shmem_bytes == 32 * MiB and .rss_bytes < 4 * MiB'
        record_until '.footprint.unmapped_shmem != null'
        run -1 memrecorder report run.jsonl --max unmapped_shmem.peak=1M
        assert_line --regexp '^unmapped_shmem +32.0 MiB'
    done
}

@test "locked memory shows in snapshots and recordings, and a budget can limit it" {
    start_subject actor locked=2M ready stay
    run -0 memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    assert_json snapshot.json '.totals.locked_bytes == 2 * MiB'
    record_until '.footprint.locked.last_bytes == 2 * MiB'
    run -1 memrecorder report run.jsonl --max locked.peak=1M
    assert_line --regexp '^locked +2.0 MiB'
}

@test "a program with none has zeros in JSON, and no rows in text" {
    start_subject actor memfd=8M shared=8M ready stay
    record_until '.categories != null'
    run -0 cat summary.txt
    refute_output --regexp 'hugetlb|lazy_free|unmapped_shmem'
    assert_json report.json \
        '.footprint | [.hugetlb, .lazy_free, .unmapped_shmem | .peak_bytes] == [0, 0, 0]'
}

@test "a file that a whole tree holds counts once, less the pages that are mapped" {
    launch -- shmem_holder half 32M 3
    await_report '[.processes[].pss | values] | length == 4'
    await_unmapped 16
}

@test "the pages that each process maps alone are all taken off" {
    launch -- shmem_holder slices 40M 3
    await_unmapped 8
}

@test "--detail rollup takes the mapped pages off too" {
    launch --detail rollup -- shmem_holder half 32M
    await_unmapped 16
}

@test "a file that is filled between two intervals is seen, though RSS stands still" {
    start_subject actor ready wait unmapped=64M stay
    attach --interval 1h --cpu-budget 100%
    await_report '.footprint.unmapped_shmem.last_bytes == 0'
    advance
    # A change of under 8 MiB waits for the next interval.
    await_report '.footprint.unmapped_shmem.peak_bytes | . >= 56 * MiB and . <= 64 * MiB'
}

@test "huge_pages and lazy_free are those of smaps, in JSON, CSV and Perfetto" {
    local kind metric bytes
    for kind in lazy:lazy_free:LazyFree huge:huge_pages:AnonHugePages; do
        metric=${kind#*:} && metric=${metric%:*}
        start_subject page_kinds "${kind%%:*}" 16M
        bytes=$(proc_bytes "$SUBJECT" smaps "${kind##*:}")
        ((bytes > 0)) || skip "needs transparent huge pages"
        record_walks 3
        grep "^$metric " summary.txt
        assert_near report.json ".footprint.$metric.mean_bytes" "$bytes" 5%
        memrecorder report run.jsonl --format csv | head -n 1 | grep ",${metric}_bytes"
        memrecorder report run.jsonl --format perfetto | grep "\"$metric\":"
    done
}
