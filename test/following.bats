#!/usr/bin/env bats
# The figures of page walks follow RSS, whenever the memory comes and goes.

load helpers

assert_areas_add_up() {
    assert_near report.json '[.categories[].rss.auc_byte_seconds] | add' \
        .footprint.rss.auc_byte_seconds 2%
    assert_near report.json '.footprint.anon_swap.mean_bytes + .categories.libraries.rss.mean_bytes' \
        .footprint.rss.mean_bytes 3%
}

# Holds 64 MiB in the middle of each half second.
pulses() {
    local count
    for ((count = 0; count < 4; count++)); do
        echo sleep=100 anon=64M sleep=280 free sleep=100
    done
}

@test "memory that comes after the last interval began is walked, and breaks a budget" {
    run -1 memrecorder --interval 10s --cpu-budget 100% --max anon_swap.peak=10M \
        --json report.json -- actor sleep=500 large=128M sleep=1000
    assert_near report.json .footprint.anon_swap.peak_bytes '128 * MiB' 2%
    assert_near report.json .footprint.pss.last_bytes '128 * MiB' 2%
    assert_near report.json .categories.malloc_large.rss.peak_bytes '128 * MiB' 5%
    assert_areas_add_up
}

@test "a program that works in step with the interval is measured whole" {
    # shellcheck disable=SC2046
    run -0 memrecorder --interval 500ms --json report.json -- actor $(pulses)
    assert_json report.json '.footprint.anon_swap.mean_bytes > 20 * MiB'
    assert_areas_add_up
}

@test "what the CPU budget keeps from the walks is unknown, and the totals still have it" {
    run -3 memrecorder --interval 200ms --cpu-budget 0.001% -o run.jsonl --json report.json \
        --max malloc_large.peak=64M -- actor sleep=800 large=128M sleep=500
    assert_near report.json .footprint.anon_swap.peak_bytes '128 * MiB' 2%
    assert_near report.json .categories.unknown.rss.last_bytes '128 * MiB' 2%
    assert_warning report.json unwalked
    assert_areas_add_up
    assert_warning report.json budget_undecided
    run -0 memrecorder report report.json --format markdown --max malloc_large.peak=1G
    run -1 memrecorder report run.jsonl --max anon_swap.peak=10M --json replayed.json
    assert_equal "$(jq '.footprint, .categories' replayed.json)" \
        "$(jq '.footprint, .categories' report.json)"
    memrecorder report run.jsonl --format csv 2>/dev/null | tail -n 1 | grep ,estimated,
}

@test "children that no walk saw add what they allocate, and not what they share" {
    run -0 memrecorder --interval 200ms --cpu-budget 0.001% --json report.json -- \
        actor anon=64M sleep=800 fork=3 child exec actor anon=32M sleep=600
    assert_json report.json '.footprint.rss.peak_bytes > 280 * MiB'
    assert_near report.json .footprint.anon_swap.peak_bytes '96 * MiB' 3%
}

@test "children that exit before their walk take no share of the parent's memory with them" {
    run -0 memrecorder --json report.json -- restless forks 64M 150
    assert_json report.json '.footprint | .anon_swap.p50_bytes > 62 * MiB and .pss.p50_bytes > 62 * MiB' \
        '.footprint.anon_swap.peak_bytes < 100 * MiB'
    assert_near report.json '[.categories[].pss.auc_byte_seconds] | add' \
        .footprint.pss.auc_byte_seconds 2%
}

@test "a parent that frees its memory after a fork makes no false peak" {
    run -0 memrecorder --interval 200ms --cpu-budget 0.001% --json report.json -- \
        restless handover 32M 8
    assert_json report.json '.footprint.anon_swap.peak_bytes | . > 28 * MiB and . < 48 * MiB'
}

@test "a file that is mapped and unmapped is in PSS, and never in anon_swap" {
    make_file data 96
    run -0 memrecorder --json report.json -- restless file 48M 50 data
    assert_near report.json .footprint.anon_swap.peak_bytes '48 * MiB' 2%
    assert_near report.json .footprint.anon_swap.p50_bytes '48 * MiB' 2%
    assert_near report.json .footprint.pss.mean_bytes .footprint.rss.mean_bytes 5%
}

@test "each process of a tree has its own PSS" {
    run -0 memrecorder --cpu-budget 100% --interval 100ms --duration 1500ms --json report.json -- \
        actor anon=60M fork=2 anon=30M stay
    assert_json report.json \
        '[.processes[].pss.p50_bytes / MiB | . / 2 | floor * 2] | sort == [20, 20, 50]'
}
