#!/usr/bin/env bats
# When samples are taken and what they read: --detail, --cpu-budget and the schedule.

load helpers
load recorder

# Each interval is walked, reused or counted as missed, give or take the first and the last.
assert_intervals_add_up() {
    assert_near report.json '.recorder | .heavy_samples + .reused_samples + .missed_samples' \
        ".duration_seconds / $1" 3
}

# doctor_approves CHECK
doctor_approves() {
    memrecorder doctor --json doctor.json >/dev/null || :
    jq -e --arg name "$1" 'any(.checks[]; .name == $name and .status == "ok")' doctor.json >/dev/null
}

@test "--detail light has the counters, and null for the rest" {
    start_subject actor anon=64M ready stay
    run -0 memrecorder --pid "$SUBJECT" --detail light --duration 300ms --json report.json
    assert_near report.json .footprint.rss.mean_bytes '65 * MiB' '2 * MiB'
    assert_json report.json '.footprint.pss == null and .footprint.uss == null' \
        '.categories == null' '.recorder | .light_samples > 1 and .heavy_samples == 0'
}

@test "--detail rollup has every total and no categories" {
    start_subject actor anon=64M ready stay
    run -0 memrecorder --pid "$SUBJECT" --detail rollup --duration 300ms --json report.json
    assert_json report.json '.categories == null' '.recorder.heavy_samples > 0'
    assert_near report.json .footprint.pss.mean_bytes '64 * MiB' MiB
    assert_near report.json .footprint.uss.mean_bytes '64 * MiB' MiB
    assert_near report.json .footprint.anon_swap.mean_bytes '64 * MiB' MiB
}

@test "--detail full walks a process at rest in every interval, whatever the budget" {
    start_subject actor shared=16M ready stay
    attach --detail full --cpu-budget 0.01%
    await_seconds 1
    interrupt
    assert_json report.json '.recorder | .reused_samples == 0 and .heavy_samples >= 5' \
        '.categories.shared_memory.rss.mean_bytes == 16 * MiB'
    refute_warning report.json cpu_budget
    assert_intervals_add_up 0.1
}

@test "--detail auto reuses its result while nothing moves, but not for ever" {
    start_subject actor shared=16M ready stay
    attach --interval 50ms --cpu-budget 100%
    await_report '.recorder.reused_samples >= 30'
    interrupt
    assert_json report.json \
        '.recorder | .heavy_samples >= 3 and .heavy_samples * 3 < .reused_samples' \
        '.categories.shared_memory.rss | [.p50_bytes, .peak_bytes, .last_bytes] | all(. == 16 * MiB)'
    # Where the counters lag, the light samples before the first walk lower the mean.
    if doctor_approves counters; then
        assert_json report.json '.categories.shared_memory.rss.mean_bytes == 16 * MiB'
    fi
    assert_intervals_add_up 0.05
}

@test "--detail auto walks while the target moves" {
    start_subject actor ready churn=8M
    attach --cpu-budget 100%
    await_seconds 1
    interrupt
    assert_json report.json \
        '.recorder | .heavy_samples >= 5 and .reused_samples * 3 < .heavy_samples'
}

@test "--detail auto sees memory change its kind while RSS stays the same" {
    start_subject actor anon=16M ready wait free shared=16M ready=changed stay
    attach --interval 200ms
    await_report '.recorder.reused_samples > 0'
    kill -STOP "$RECORDER"
    advance
    await changed
    kill -CONT "$RECORDER"
    await_seconds 0.8 # well short of the ten intervals after which it walks anyway
    await_report '.recorder.heavy_samples > 1'
    assert_json so-far.json '.categories.shared_memory.rss.last_bytes == 16 * MiB'
}

@test "--detail auto gets the figures of smaps while it reads it in few intervals" {
    need strace
    doctor_approves pagemap || skip "needs PAGEMAP_SCAN"
    doctor_approves counters || skip "needs exact counters"
    start_subject actor anon=256M small=8M shared=4M ready churn=7M
    ASAN_OPTIONS=detect_leaks=0 run -0 strace -f --seccomp-bpf -e trace=openat -o calls.txt \
        memrecorder --pid "$SUBJECT" --interval 100ms --duration 4s --cpu-budget 100% \
        --json report.json
    assert_json report.json ".recorder.heavy_samples > 2 * $(grep -c '"smaps"' calls.txt)" \
        '.categories.shared_memory.rss.mean_bytes == 4 * MiB' \
        '.categories.unknown.rss | .peak_bytes - .mean_bytes > MiB'
    assert_near report.json .categories.malloc_arenas.rss.mean_bytes '8 * MiB' MiB
    assert_near report.json .footprint.pss.mean_bytes '272 * MiB' '3 * MiB'
}

@test "--detail auto sees what a stranger does to the PSS of a process that moves" {
    make_file data 16
    start_subject actor anon=256M file=data ready churn=1M
    attach --interval 50ms --cpu-budget 100%
    await_report '.recorder.heavy_samples >= 3'
    start_subject actor file=data ready stay
    await_report '.categories.mapped_files.pss.last_bytes <= 9 * MiB'
    assert_json so-far.json '.categories.mapped_files.pss.peak_bytes > 15 * MiB'
}

@test "--cpu-budget slows the walks of a costly process, and says so" {
    start_subject actor mappings=20000 ready churn=1M
    attach --interval 20ms --cpu-budget 2%
    await_report 'any(.warnings[]; .code == "cpu_budget")'
    await_seconds 1
    interrupt
    assert_warning report.json cpu_budget
    grep -q -- --cpu-budget summary.txt
    # A walk of 20,000 mappings takes over 10 ms, so 2% pays for two a second at most.
    assert_json report.json '.recorder.heavy_samples <= 2 + 2 * .duration_seconds' \
        '.recorder.cpu_seconds > 0.01' '.categories != null'
}

@test "a budget that is not reached gives no warning" {
    start_subject actor ready churn=1M
    run -0 memrecorder --pid "$SUBJECT" --interval 500ms --duration 1s --json report.json
    refute_warning report.json cpu_budget
}

@test "slow reads are counted as missed samples, and hold up no light sample" {
    start_subject actor mappings=50000 ready stay
    attach --interval 10ms --detail full
    await_report '.recorder.heavy_samples >= 3'
    interrupt
    assert_warning report.json missed_samples
    assert_json report.json \
        '.recorder | .missed_samples > 0 and .light_samples > 2 * .heavy_samples'
    assert_near report.json '.recorder | .heavy_samples + .missed_samples' \
        '.duration_seconds / 0.01' 35%
}

# shellcheck disable=SC2016
@test "a recorder that was held up keeps to the clock, and that time is a gap" {
    start_subject actor anon=32M ready wait anon=32M ready=grown stay
    attach --detail full
    await_report '.recorder.heavy_samples > 0'
    kill -STOP "$RECORDER"
    advance
    await grown
    sleep 2
    kill -CONT "$RECORDER"
    await_report '.footprint.anon_swap.last_bytes > 64 * MiB'
    interrupt
    assert_warning report.json recorder_stalled
    assert_json report.json '.recorder.missed_samples >= 18' \
        '.duration_seconds as $all | all(.footprint.rss, .footprint.pss, .categories.unknown.rss,
            .processes[0].rss; .coverage <= 1 - 2 / $all and
            .auc_byte_seconds <= ($all - 2) * .peak_bytes)'
    run -3 memrecorder report run.jsonl --max rss.peak=1G
}

@test "a command shorter than one interval is classified" {
    run -0 memrecorder --interval 10s --json report.json -- actor shared=32M sleep=1500
    # Once a walk has seen all but a tenth, the rest is too little to call for another.
    assert_json report.json '.categories.shared_memory.rss.peak_bytes | . > 28 * MiB and . <= 32 * MiB'
}
