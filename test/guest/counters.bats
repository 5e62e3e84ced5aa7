#!/usr/bin/env bats
# A kernel whose counters lag: before Linux 6.2, each thread keeps up to 64 page faults to itself.

load ../helpers
load ../recorder
load guest

# record_threads COUNT: a process at rest with that many. Its pages add up to $RSS.
record_threads() {
    start_subject actor anon=32M "threads=$1" ready stay
    RSS=$(proc_bytes "$SUBJECT" smaps Rss)
    attach --cpu-budget 100%
    await_report '.recorder.reused_samples > 0'
    interrupt
}

@test "with many threads rss is low and a warning says so, and the categories are exact" {
    [[ $(uname -r) == 6.1.* ]] || skip "needs Linux 6.1"
    record_threads 200
    assert_warning report.json approximate_counters
    assert_json report.json "$RSS - .footprint.rss.last_bytes | . > 12 * MiB and . < 200 * 256 * KiB" \
        "([.categories[].rss.last_bytes] | add) == $RSS"
    memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    assert_json snapshot.json ".totals.rss_bytes == $RSS"
}

@test "with few threads there is no warning" {
    record_threads 1
    refute_warning report.json approximate_counters
    assert_near report.json .footprint.rss.last_bytes "$RSS" MiB
}
