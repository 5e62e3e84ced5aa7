#!/usr/bin/env bats
# The figures of page walks follow RSS, whenever the memory comes and goes.

load ../helpers
load ../recorder

# Libraries are the only part of the actor's RSS that is not anonymous.
assert_areas_add_up() {
    assert_near report.json '[.categories[].rss.auc_byte_seconds] | add' \
        .footprint.rss.auc_byte_seconds 2%
    assert_near report.json '.footprint.anon_swap.mean_bytes + .categories.libraries.rss.mean_bytes' \
        .footprint.rss.mean_bytes 3%
}

# launch_unwalked OPTION... -- COMMAND...: returns once the command's free walks are over. The CPU
# budget allows no other.
launch_unwalked() {
    launch --interval 50ms --cpu-budget 0.001% "$@"
    await_report '.duration_seconds > 0.15 and .categories != null'
}

@test "memory that comes after the last interval began is walked, and breaks a budget" {
    launch --interval 1h --cpu-budget 100% --max anon_swap.peak=10M -- \
        actor ready sleep=100 large=64M wait
    await_report '.categories.malloc_large.rss.last_bytes > 61 * MiB'
    advance
    await_exit 1
    assert_near report.json .footprint.anon_swap.peak_bytes '64 * MiB' 2%
    assert_near report.json .footprint.pss.peak_bytes '64 * MiB' 2%
    assert_areas_add_up
}

@test "a program that works in step with the interval is measured whole" {
    local pulse=(sleep=40 anon=32M sleep=120 free sleep=40)
    run -0 memrecorder --interval 200ms --json report.json -- \
        actor "${pulse[@]}" "${pulse[@]}" "${pulse[@]}" "${pulse[@]}"
    assert_json report.json '.footprint.anon_swap.peak_bytes > 31 * MiB'
    assert_areas_add_up
}

@test "what the CPU budget keeps from the walks is unknown, and the totals still have it" {
    launch_unwalked --max malloc_large.peak=32M -- actor ready wait large=64M wait
    advance
    await_report '.footprint.rss.last_bytes > 64 * MiB'
    advance
    await_exit 3
    assert_near report.json .footprint.anon_swap.peak_bytes '64 * MiB' 2%
    assert_near report.json .categories.unknown.rss.peak_bytes '64 * MiB' 2%
    assert_warning report.json unwalked
    assert_areas_add_up
    assert_warning report.json budget_undecided
    run -0 memrecorder report report.json --format markdown --max malloc_large.peak=1G
    run -1 memrecorder report run.jsonl --max anon_swap.peak=10M --json replayed.json
    assert_equal "$(json replayed.json '.footprint, .categories')" \
        "$(json report.json '.footprint, .categories')"
    memrecorder report run.jsonl --format csv 2>/dev/null | tail -n 1 | grep ,estimated,
}

@test "children that no walk saw add what they allocate, and not what they share" {
    launch_unwalked -- actor anon=32M ready wait fork=3 child exec actor anon=16M ready=grown wait
    advance
    await grown
    follow grown
    # Until its exec, the last child is a fifth copy of the 32 MiB.
    await_report '.footprint.rss.last_bytes | . > 144 * MiB and . < 160 * MiB'
    advance
    await_exit 0
    assert_near report.json .footprint.anon_swap.peak_bytes '48 * MiB' 3%
}

@test "a child that executes its parent's program inherits nothing" {
    launch_unwalked -- actor anon=32M ready wait child ready=forked wait \
        exec actor anon=16M ready=grown wait
    advance
    await forked
    follow forked
    await_report '.footprint.rss.last_bytes > 64 * MiB'
    # No sample may see it between the exec and its growth.
    kill -STOP "$RECORDER"
    advance
    await grown
    kill -CONT "$RECORDER"
    await_report '.footprint.rss.last_bytes < 56 * MiB'
    advance
    await_exit 0
    assert_near report.json .footprint.anon_swap.peak_bytes '48 * MiB' 3%
}

@test "children that exit before their walk take no share of the parent's memory with them" {
    run -0 memrecorder --json report.json -- rss_swings forks 32M 80
    assert_json report.json '.footprint | .anon_swap.p50_bytes > 31 * MiB and .pss.p50_bytes > 31 * MiB' \
        '.footprint.anon_swap.peak_bytes < 50 * MiB'
    assert_near report.json '[.categories[].pss.auc_byte_seconds] | add' \
        .footprint.pss.auc_byte_seconds 2%
}

@test "a parent that frees its memory after a fork makes no false peak" {
    run -0 memrecorder --interval 200ms --cpu-budget 0.001% --json report.json -- \
        rss_swings handover 32M 4
    assert_json report.json '.footprint.anon_swap.peak_bytes | . > 28 * MiB and . < 48 * MiB'
}

@test "a file that is mapped and unmapped is in PSS, and never in anon_swap" {
    make_file data 48
    run -0 memrecorder --json report.json -- rss_swings file 24M 25 data
    assert_near report.json .footprint.anon_swap.peak_bytes '24 * MiB' 2%
    assert_near report.json .footprint.anon_swap.p50_bytes '24 * MiB' 2%
    assert_near report.json .footprint.pss.mean_bytes .footprint.rss.mean_bytes 5%
}

@test "each process of a tree has its own PSS" {
    start_subject actor anon=30M fork=2 anon=16M ready stay
    run -0 memrecorder --pid "$SUBJECT" --duration 1ms --json report.json
    assert_json report.json \
        '[.processes[].pss.peak_bytes / MiB | . / 2 | floor * 2] | sort == [10, 10, 26]'
}
