#!/usr/bin/env bats
# What samples read at each --detail, and what they cost. When they are taken is tested on a fake
# clock, in test/unit/sample.

load ../helpers
load ../recorder

# doctor_approves CHECK
doctor_approves() {
    memrecorder doctor --json doctor.json >/dev/null || :
    [[ $(json doctor.json "any(.checks[]; .name == \"$1\" and .status == \"ok\")") == true ]]
}

# assert_within_cpu_budget SHARE FIRST_SECONDS: the recorder's CPU time, by the kernel's account, is
# within that share of the run, after the start-up and first walk that no budget can hold back.
assert_within_cpu_budget() {
    assert_json report.json ".recorder.cpu_seconds <= $1 * .duration_seconds + $2"
}

# first_cost OPTION...: the CPU seconds of a recording that ends after its first walk.
first_cost() {
    memrecorder --pid "$SUBJECT" --duration 1ms --json first.json "$@" 2>/dev/null
    json first.json .recorder.cpu_seconds
}

@test "--detail light has the kernel totals alone, and rollup has every total and no categories" {
    start_subject actor anon=64M ready stay
    run -0 memrecorder --pid "$SUBJECT" --detail light --duration 1ms --json report.json
    assert_near report.json .footprint.rss.mean_bytes '65 * MiB' '2 * MiB'
    assert_json report.json '.footprint.pss == null and .footprint.uss == null' \
        '.categories == null' '.recorder.heavy_samples == 0'

    run -0 memrecorder --pid "$SUBJECT" --detail rollup --duration 1ms --json report.json
    assert_json report.json '.categories == null'
    assert_near report.json .footprint.pss.mean_bytes '64 * MiB' MiB
    assert_near report.json .footprint.uss.mean_bytes '64 * MiB' MiB
    assert_near report.json .footprint.anon_swap.mean_bytes '64 * MiB' MiB
}

@test "a recording's first sample has all that a snapshot has" {
    start_subject actor small=48M arena=2M large=4M plain=2M large=1M threads=2 shared=2M \
        unmapped=1M ready stay
    memrecorder snapshot --pid "$SUBJECT" --json snapshot.json >/dev/null
    memrecorder --pid "$SUBJECT" --duration 1ms --json report.json 2>/dev/null

    # Other processes move the PSS and USS of libraries.
    assert_equal "$(json report.json '.footprint | del(.pss, .uss) |
            with_entries({key: (.key + "_bytes"), value: .value.last_bytes})')" \
        "$(json snapshot.json '.totals | del(.pss_bytes, .uss_bytes)')"
    assert_near report.json .footprint.pss.last_bytes "$(json snapshot.json .totals.pss_bytes)" MiB
    assert_near report.json .footprint.uss.last_bytes "$(json snapshot.json .totals.uss_bytes)" MiB
    assert_equal "$(json report.json '.categories | map_values(.rss.last_bytes / KiB | round)')" \
        "$(json snapshot.json '.categories | map_values(.rss_bytes / KiB | round | select(. > 0))')"
    assert_equal "$(json report.json '.counters | map_values(.stats.last_bytes)')" \
        "$(json snapshot.json '.counters | map_values(.bytes)')"
}

@test "a recording has the warnings of a snapshot" {
    start_subject actor anon=16M ready stay
    memrecorder snapshot --pid "$SUBJECT" --json snapshot.json >/dev/null
    memrecorder --pid "$SUBJECT" --duration 1ms --json report.json 2>/dev/null
    assert_warning snapshot.json large_unknown
    assert_equal "$(json report.json '[.warnings[].code] - ["recorder_stalled"] | sort')" \
        "$(json snapshot.json '[.warnings[].code] | sort')"
}

@test "--detail auto reuses its result while nothing moves, but not for ever" {
    start_subject actor shared=16M ready stay
    record_until '.recorder | .reused_samples > 0 and .heavy_samples >= 3' --interval 10ms \
        --cpu-budget 100%
    assert_json report.json \
        '.categories.shared_memory.rss | [.p50_bytes, .peak_bytes, .last_bytes] | all(. == 16 * MiB)'
    # Where the kernel totals lag, the light samples before the first walk lower the mean.
    if doctor_approves counters; then
        assert_json report.json '.categories.shared_memory.rss.mean_bytes == 16 * MiB'
    fi
}

@test "--detail auto sees memory change its kind while RSS stays the same" {
    start_subject actor anon=16M ready wait free shared=16M ready=changed stay
    attach --interval 1h --cpu-budget 100%
    await_report '.categories != null'
    kill -STOP "$RECORDER"
    advance
    await changed
    kill -CONT "$RECORDER"
    interrupt
    assert_json report.json '.categories.shared_memory.rss.last_bytes == 16 * MiB'
}

# assert_partial_walks WRAPPER...
assert_partial_walks() {
    need strace
    # The first step turns off huge pages. Once khugepaged has made one, no walk is partial.
    start_subject actor threads=0 anon=96M small=4M shared=4M ready churn=3M
    ASAN_OPTIONS=detect_leaks=0 background strace -f --seccomp-bpf -e trace=openat -o calls.txt \
        "$@" memrecorder --pid "$SUBJECT" --interval 50ms --cpu-budget 100% -o run.jsonl 2>summary.txt
    has_spared_smaps() {
        replay_shows '.categories.unknown.rss | .peak_bytes - .mean_bytes > 256 * KiB' &&
            (($(json so-far.json .recorder.heavy_samples) > $(grep -c '"smaps"' calls.txt) + 2))
    }
    wait_until has_spared_smaps
    assert_json so-far.json '.categories.shared_memory.rss.mean_bytes == 4 * MiB'
    assert_near so-far.json .categories.malloc_arenas.rss.mean_bytes '4 * MiB' MiB
    assert_near so-far.json .footprint.pss.mean_bytes '106 * MiB' '3 * MiB'
}

@test "--detail auto gets the figures of smaps from partial walks" {
    assert_partial_walks
}

@test "without PAGEMAP_SCAN and exact kernel totals, partial walks give the same figures" {
    assert_partial_walks refuse pagemap-scan refuse exact-totals
}

@test "without them, auto equals full after random changes" {
    [[ $BUILD != */sanitize ]] || skip "ASan's shadow is too large to be read page by page"
    refuse pagemap-scan "$BUILD/test/unit/proc/rescan_test"
    refuse pagemap-scan refuse exact-totals "$BUILD/test/unit/proc/rescan_test"
    refuse pagemap-scan refuse exact-totals "$BUILD/test/unit/sample/detail_test"
}

@test "--detail auto sees what a stranger does to the PSS of a process that moves" {
    make_file data 16
    start_subject actor anon=48M file=data ready churn=1M
    attach --interval 50ms --cpu-budget 100%
    await_report '.recorder.heavy_samples >= 3'
    start_subject actor file=data ready stay
    await_report '.categories.mapped_files.pss.last_bytes <= 9 * MiB'
    assert_json so-far.json '.categories.mapped_files.pss.peak_bytes > 15 * MiB'
}

@test "a tree keeps to the CPU budget, which the report explains" {
    local first
    start_subject actor anon=1M fork=60 ready churn=1M
    first=$(first_cost)
    run -0 memrecorder --pid "$SUBJECT" --interval 20ms --duration 2s --json report.json
    assert_within_cpu_budget 0.1 "$first"
    assert_warning report.json cpu_budget
    assert_output --partial -- --cpu-budget
    assert_json report.json '.categories != null'
}

@test "periodic disclaim keeps to the CPU budget" {
    local first
    need_page_out
    start_subject actor mappings=2000 ready churn=1M
    first=$(first_cost --disclaim all)
    run -0 memrecorder --pid "$SUBJECT" --cpu-budget 2% --disclaim all --disclaim-every 20ms \
        --duration 2s --json report.json
    assert_within_cpu_budget 0.02 "2 * $first"
    assert_warning report.json cpu_budget
}

@test "a CPU budget that is not reached gives no warning" {
    start_subject actor ready churn=1M
    run -0 memrecorder --pid "$SUBJECT" --interval 300ms --duration 700ms --json report.json
    refute_warning report.json cpu_budget
}

@test "slow walks are counted as missed samples" {
    start_subject actor mappings=10000 ready stay
    run -0 memrecorder --pid "$SUBJECT" --interval 1ms --detail full --duration 50ms --json report.json
    assert_warning report.json missed_samples
}

# shellcheck disable=SC2016
@test "the time for which a recorder was stopped is a gap" {
    start_subject actor anon=16M ready wait anon=16M ready=grown stay
    attach --detail full
    await_report '.recorder.heavy_samples > 0'
    kill -STOP "$RECORDER"
    advance
    await grown
    sleep 1.2 # a shorter stop is no gap
    kill -CONT "$RECORDER"
    await_report '.footprint.anon_swap.last_bytes > 32 * MiB'
    interrupt
    assert_warning report.json recorder_stalled
    assert_warning report.json missed_samples
    assert_json report.json \
        '.duration_seconds as $all | all(.footprint.rss, .footprint.pss, .categories.unknown.rss,
            .processes[0].rss; .coverage <= 1 - 1.2 / $all and
            .auc_byte_seconds <= ($all - 1.2) * .peak_bytes)'
}

@test "a command shorter than one interval is classified" {
    launch --interval 1h -- actor shared=32M ready wait
    # Once a walk has seen all but a tenth, the rest is too little to call for another.
    await_report '.categories.shared_memory.rss.peak_bytes > 28 * MiB'
    advance
    await_exit 0
    assert_json report.json '.categories.shared_memory.rss.peak_bytes <= 32 * MiB'
}
