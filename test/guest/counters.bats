#!/usr/bin/env bats
# A kernel whose counters lag: before Linux 6.2, each thread keeps up to 64 page faults to itself.

load ../helpers
load ../recorder
load guest

# record_threads COUNT OPTION...: a process at rest with that many. Its pages add up to $RSS.
record_threads() {
    start_subject actor anon=32M "threads=$1" ready stay
    RSS=$(proc_bytes "$SUBJECT" smaps Rss)
    attach --cpu-budget 100% "${@:2}"
}

@test "with many threads the kernel's counter is low, and walks correct rss" {
    [[ $(uname -r) == 6.1.* ]] || skip "needs Linux 6.1"
    record_threads 200
    (($(proc_bytes "$SUBJECT" status VmRSS) < RSS - (12 << 20)))
    await_report '.recorder.reused_samples > 30'
    interrupt
    refute_warning report.json approximate_counters
    assert_json report.json ".footprint.rss | .last_bytes == $RSS and .peak_bytes == $RSS" \
        "([.categories[].rss.last_bytes] | add) == $RSS"
    assert_near report.json .footprint.rss.p50_bytes "$RSS" 1%
    memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    assert_json snapshot.json ".totals.rss_bytes == $RSS"
}

@test "with many threads whose counters lag, walks are still partial, and right" {
    need strace
    start_subject actor anon=1G threads=100 ready churn=3M
    background strace -f --seccomp-bpf -e trace=openat -o calls.txt \
        memrecorder --pid "$SUBJECT" --interval 200ms --cpu-budget 100% -o run.jsonl 2>summary.txt
    has_spared_smaps() {
        replay_shows '.categories.unknown.rss | .peak_bytes - .mean_bytes > 256 * KiB' &&
            (($(json so-far.json .recorder.heavy_samples) > $(grep -c '"smaps"' calls.txt) + 10))
    }
    wait_until has_spared_smaps
    memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    assert_near so-far.json .categories.thread_stacks.rss.last_bytes \
        "$(json snapshot.json .categories.thread_stacks.rss_bytes)" '16 * KiB'
    assert_json so-far.json '.footprint.rss.last_bytes > ([.categories[].rss.last_bytes] | add) - 4 * MiB' \
        '.categories.unknown.rss | .p50_bytes > 1024 * MiB and .last_bytes < 1028 * MiB'
}

@test "without walks, a warning says that rss may be low" {
    [[ $(uname -r) == 6.1.* ]] || skip "needs Linux 6.1"
    record_threads 200 --detail light
    interrupt
    assert_warning report.json approximate_counters
}

@test "with few threads there is no warning" {
    record_threads 1 --detail light
    interrupt
    refute_warning report.json approximate_counters
    assert_near report.json .footprint.rss.last_bytes "$RSS" MiB
}
