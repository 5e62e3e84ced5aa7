#!/usr/bin/env bats
# Rounds of disclaim and trims, from a recording to each output.

load ../helpers

# write_recording EVENTS: a steady run of 100 s with the events of a jq expression. The phase
# "load" begins at 40 s. Events are given with `s` for their time, and sizes as `N | M`.
write_recording() {
    gojq -nc 'def M: . * 1024;
        {schema: "memrecorder.recording/1", pid: 7, command: ["java"], launched: false,
            detail: "full", interval_us: 1000000, unix_seconds: 0, page_bytes: 4096, kernel: "6"},
        ([{type: "join", s: 0, slot: 0, pid: 7, name: "java"},
            {type: "light", s: 0, samples: [[0, 0, (100 | M)]]},
            {type: "heavy", s: 0, rss: (100 | M), pss: 1, uss: 1, swap: 0, anon_swap: (80 | M),
                categories: {class_segments: [(80 | M), 0, 0], libraries: [(20 | M), 0, 0]}},
            {type: "phase", s: 40, name: "load"}, ('"$1"'),
            {type: "end", s: 100, outcome: "ok", cpu_us: 1}]
        | sort_by(.s)[] | .us = .s * 1000000 | del(.s))' >run.jsonl
}

write_example() {
    write_recording '
        {type: "round", s: 30, paged_out: {class_segments: (30 | M), libraries: (10 | M)},
            major_faults: 0, out: (40 | M), in_page_cache: (10 | M), in_swap_cache: (20 | M),
            in_zram: 0, in_swap: (30 | M)},
        ({type: "round", s: 50, paged_out: {class_segments: (8 | M)}, major_faults: 100,
                refaulted: {class_segments: (8 | M), libraries: (2 | M)}, out: (38 | M)},
            {type: "round", s: 70, held: true, refaulted: {class_segments: (2 | M)},
                major_faults: 20, out: (36 | M)},
            {type: "round", s: 100, last: true, refaulted: {class_segments: (1 | M)},
                major_faults: 3, out: (35 | M)}
            | . + {in_page_cache: (8 | M), in_swap_cache: 0, in_zram: 0, in_swap: (.out - (8 | M))}),
        {type: "trim", s: 90, released: (5 | M)}'
}

as_json() {
    memrecorder report run.jsonl --format json >report.json
}

# Prints the report with its lines joined, so that a sentence can be matched wherever it wraps.
as_prose() {
    memrecorder report run.jsonl "$@" | tr -s ' \n' ' '
}

@test "JSON adds up the rounds, and the last event adds its refaults but is no round" {
    write_example
    as_json
    assert_json report.json \
        '.disclaim | [.rounds, .held_rounds, .gentle_rounds, .major_faults] == [3, 1, 0, 123]' \
        '.disclaim | [.paged_out_bytes, .refaulted_bytes] == [48 * MiB, 13 * MiB]' \
        '.disclaim.categories | map_values([.paged_out_bytes, .refaulted_bytes | . / MiB])
            == {class_segments: [38, 11], libraries: [10, 2]}' \
        '.disclaim.last | map_values(. / MiB) == {out_bytes: 35, really_free_bytes: 27,
            in_page_cache_bytes: 8, in_swap_cache_bytes: 0, in_zram_bytes: 0, in_swap_bytes: 27}' \
        '.disclaim.mean.out_bytes == ((20 * 40 + 20 * 38 + 30 * 36) * MiB / 100 | round)' \
        '.disclaim.mean.really_free_bytes == ((20 * 10 + 20 * 30 + 30 * 28) * MiB / 100 | round)' \
        '.trim == {count: 1, released_bytes: (5 * MiB)}'
}

@test "a phase has its own rounds, and what was out when it began" {
    write_example
    as_json
    assert_json report.json '[.phases[].disclaim.rounds] == [1, 2]' \
        '[.phases[].disclaim.paged_out_bytes / MiB] == [40, 8]' \
        '[.phases[].disclaim.last.out_bytes / MiB] == [40, 35]' \
        '.phases[0].disclaim.mean.out_bytes == 10 * MiB' \
        '.phases[1].disclaim.mean.out_bytes == ((10 * 40 + 20 * 38 + 30 * 36) * MiB / 60 | round)' \
        '[.phases[].trim.count] == [0, 1]'
}

@test "a run without rounds or trims does not mention them" {
    write_recording empty
    as_json
    assert_json report.json '[., .phases[] | has("disclaim") or has("trim")] == [false, false, false]'
    run -0 as_prose
    refute_output --regexp 'Disclaim|Trim'
}

@test "text and Markdown give what left and what came back, and do not call swapped memory saved" {
    write_example
    run -0 as_prose
    assert_output --partial 'class_segments 38.0 MiB 11.0 MiB libraries 10.0 MiB 2.0 MiB'
    assert_output --partial 'Disclaim: 27.0 MiB of RAM really freed. mean last really free 16.4 MiB 27.0 MiB'
    assert_output --partial 'out of RSS 26.4 MiB 35.0 MiB'
    refute_output --partial zram
    run -0 as_prose --format markdown
    assert_output --partial '| in swap cache | 4.0 MiB | 0 B |'

    local format
    for format in text markdown; do
        run -0 as_prose --format "$format"
        assert_output --partial '3 rounds paged out 48.0 MiB, and 13.0 MiB came back.'
        assert_output --partial '123 major faults'
        assert_output --regexp '27.0 MiB is in swap.*anon_swap does not fall'
        assert_output --partial '1 round held back'
        assert_output --partial '1 trim released 5.0 MiB.'
        refute_output --regexp '[Ss]av(e|ing)'
    done
}

@test "every format has the stall, and what was left alone with its reason" {
    write_recording '{type: "round", s: 10, stall_us: 30000, skipped: {shared: (9 | M)}},
        {type: "round", s: 20, stall_us: 10000, paged_out: {heap: (4 | M)}, out: (4 | M),
            in_page_cache: 0, in_swap_cache: (1 | M), in_zram: 0,
            skipped: {shared: (1 | M), young_heap: (8 | M), novel: (2 | M)}}'
    as_json
    assert_json report.json '.disclaim.stall_seconds == 0.04' '.disclaim.skipped
        | map([.reason, .bytes / MiB]) == [["shared", 1], ["young_heap", 8], ["not_yet", 2]]'
    run -0 as_prose
    assert_output --partial '3.0 MiB of RAM really freed, for 40 ms of stalls.'
    assert_output --partial 'Left alone: young_heap 8.0 MiB, not_yet 2.0 MiB, shared 1.0 MiB.'
    run -0 memrecorder report report.json --format markdown
    assert_output --partial 'for 40 ms of stalls'
    assert_output --regexp 'young_heap.* 8.0 MiB .* the young generation'
}

@test "what gentle rounds marked is not called paged out" {
    write_recording '{type: "round", s: 10, gentle: true, paged_out: {libraries: (10 | M)}}'
    as_json
    assert_json report.json \
        '.disclaim | [.gentle_rounds, .paged_out_bytes, .marked_cold_bytes] == [1, 0, 10 * MiB]'
    run -0 as_prose
    assert_output --regexp '1 round marked 10.0 MiB as cold.*only marked pages'
    refute_output --regexp 'paged out|really free'
}

@test "what was not measured is null, and a later version's category is unknown" {
    write_recording '{type: "round", s: 50, paged_out: {novel: (4 | M)}, out: (4 | M),
        in_page_cache: 0, in_zram: 0}, {type: "trim", s: 60}'
    as_json
    assert_json report.json '.disclaim.categories.unknown.paged_out_bytes == 4 * MiB' \
        '.disclaim | [.major_faults, .stall_seconds, .skipped, (.mean, .last | .really_free_bytes, .in_swap_cache_bytes)]
            | unique == [null]' '.trim == {count: 1, released_bytes: null}'
    run -0 as_prose
    assert_output --partial 'really free - -'
    assert_output --partial 'anon_swap does not fall'
    refute_output --partial 'major fault'
}

@test "text folds the smaller categories, and fits a narrow terminal" {
    write_recording '{type: "round", s: 10, paged_out: ("heap code_cache jit_data gc_data libraries unknown"
        | split(" ") | map({(.): (1 | M)}) | add)}'
    COLUMNS=40 memrecorder report run.jsonl >summary.txt
    assert_regex "$(grep smaller summary.txt)" '^2 smaller +2.0 MiB +0 B$'
    (($(LC_ALL=C.UTF-8 wc -L <summary.txt) <= 40))
}

@test "a bad round is refused with its line" {
    write_recording '{type: "round", s: 10, paged_out: {heap: -1}}'
    run -2 memrecorder report run.jsonl
    assert_output --partial 'run.jsonl:5: "paged_out" must be a whole number'
}

@test "a trace has an instant for each round and trim" {
    write_example
    memrecorder report run.jsonl -o run.trace
    assert_json run.trace '[.traceEvents[] | select(.ph == "i")
            | [.name, .ts / 1e6, (.args | .paged_out_bytes // .released_bytes) / MiB]]
        == [["disclaim", 30, 40], ["disclaim", 50, 8], ["disclaim", 70, 0], ["trim", 90, 5]]' \
        '[.traceEvents[].args.out | values / MiB] == [40, 38, 36, 35]'
}
