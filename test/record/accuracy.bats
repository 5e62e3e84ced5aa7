#!/usr/bin/env bats
# The figures, against subjects whose memory is known.

# bats file_tags=slow

load ../helpers
load ../recorder

@test "at --interval 1s the area of a 0.7 s sawtooth is within 2%" {
    FACTS=facts
    memrecorder --interval 1s --json report.json -- sawtooth 50M 700 12 >"$FACTS"
    assert_near report.json .footprint.rss.auc_byte_seconds "$(fact area)" 2%
    assert_near report.json .footprint.rss.mean_bytes \
        '.footprint.rss.auc_byte_seconds / .duration_seconds' 0.5%
}

# assert_spike_is_seen MILLISECONDS: 128 MiB are held for that long.
assert_spike_is_seen() {
    local base
    start_subject actor pin ready wait anon=128M "sleep=$1" free ready=over stay
    base=$(proc_bytes "$SUBJECT" smaps_rollup Rss)
    attach --interval 1s
    advance
    await over
    interrupt
    assert_near report.json .footprint.rss.peak_bytes "$base + 128 * MiB" 1%
    assert_near report.json '.processes[0].rss.peak_bytes' "$base + 128 * MiB" 1%
    # The mark was read, not reset through clear_refs.
    (($(proc_bytes "$SUBJECT" status VmHWM) > 125 << 20))
}

@test "at --interval 1s the peak of a 100 ms spike is within 1%" {
    assert_spike_is_seen 100
}

@test "a spike too short for any sample still gives the peak" {
    assert_spike_is_seen 0
}

@test "a spike just before the command exits gives the peak" {
    run -0 memrecorder --json report.json -- actor sleep=100 anon=128M
    assert_near report.json .footprint.rss.peak_bytes '129.5 * MiB' 1%
}

@test "a high-water mark from before attaching is not the peak" {
    start_subject actor anon=64M free anon=8M ready stay
    record_until '.duration_seconds > 0.1'
    assert_near report.json .footprint.rss.peak_bytes \
        "$(proc_bytes "$SUBJECT" smaps_rollup Rss)" '2 * MiB'
    (($(proc_bytes "$SUBJECT" status VmHWM) > 60 << 20))
}

@test "a small run that a large process starts has its own peak" {
    # getrusage hands the peak down through exec.
    run -0 actor anon=64M exec memrecorder --json small.json -- actor anon=5M sleep=300
    assert_near small.json .footprint.rss.peak_bytes '6.5 * MiB' '2 * MiB'
}

@test "a process at rest has the kernel's figures, and no growth" {
    start_subject actor pin anon=100M shared=20M ready stay
    record_until '.duration_seconds > 0.3 and .categories != null'
    local stat rss anon
    rss=$(proc_bytes "$SUBJECT" smaps_rollup Rss)
    anon=$(proc_bytes "$SUBJECT" smaps_rollup Anonymous)
    for stat in mean peak p50 p95 first last; do
        assert_near report.json ".footprint.rss.${stat}_bytes" "$rss" 1%
        assert_near report.json ".footprint.anon_swap.${stat}_bytes" "$anon" 1%
        assert_near report.json ".categories.shared_memory.rss.${stat}_bytes" '20 * MiB' 1%
    done
    assert_near report.json .footprint.pss.mean_bytes "$(proc_bytes "$SUBJECT" smaps_rollup Pss)" 1%
    assert_near report.json .footprint.uss.mean_bytes '120 * MiB' 1%
    assert_near report.json .footprint.swap.peak_bytes 0 0
    assert_near report.json .footprint.anon_swap.growth_bytes_per_second 0 KiB
    assert_near report.json '[.categories[].rss.mean_bytes] | add' "$rss" 0.1%
    assert_near report.json .categories.shared_memory.rss.auc_byte_seconds \
        '20 * MiB * .duration_seconds' 1%
}

@test "a step up shows in the quantiles, in growth and in its category alone" {
    local base
    start_subject actor pin anon=50M ready wait shared=50M ready=grown stay
    base=$(proc_bytes "$SUBJECT" smaps_rollup Rss)
    attach --cpu-budget 100%
    await_seconds 0.3
    advance
    await grown
    # The upper level then lasts for over half of the run, and the lower for a fair part of it.
    await_report '.categories.shared_memory.rss.last_bytes == 50 * MiB'
    await_seconds "$(json so-far.json .duration_seconds)"
    interrupt
    assert_near report.json .footprint.rss.first_bytes "$base" 1%
    assert_near report.json .footprint.rss.p50_bytes "$base + 50 * MiB" 1.5%
    assert_near report.json .footprint.rss.p95_bytes "$base + 50 * MiB" 1.5%
    assert_json report.json '.footprint.rss | .mean_bytes < 0.99 * .p50_bytes' \
        '.footprint.rss.growth_bytes_per_second > MiB' \
        '.categories.shared_memory.rss | .first_bytes == 0 and .growth_bytes_per_second > MiB' \
        '.categories.thread_stacks.rss.growth_bytes_per_second | fabs < 64 * KiB'
}

@test "a steady leak gives its rate" {
    local steps=()
    for _ in {1..40}; do
        steps+=(anon=1M sleep=50)
    done
    run -0 memrecorder --json report.json -- actor "${steps[@]}"
    assert_near report.json .footprint.rss.growth_bytes_per_second \
        '40 * MiB / .duration_seconds' 20%
}

@test "the recorder's own memory does not grow with the number of samples" {
    [[ $BUILD != */sanitize ]] || skip "ASan holds on to freed memory"
    local before
    start_subject actor small=8M ready churn=1M
    attach --interval 1ms --detail full --cpu-budget 100%
    await_report '.recorder.heavy_samples > 100'
    before=$(proc_bytes "$RECORDER" smaps_rollup Anonymous)
    # Each look replays the whole recording.
    MEMRECORDER_TEST_POLL=0.5 await_report ".recorder.heavy_samples > $(json so-far.json .recorder.heavy_samples) + 1500"
    (($(proc_bytes "$RECORDER" smaps_rollup Anonymous) - before < 128 << 10))
}
