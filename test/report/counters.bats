#!/usr/bin/env bats
# A runtime's own counters, from a recording to each output.

load ../helpers

# Every category holds 100 MiB. heap_used is there from the start, and the others come at 2 s.
write_recording() {
    jq -nc '{schema: "memrecorder.recording/1", pid: 7, command: ["java"], launched: false,
            detail: "full", interval_us: 1000000, unix_seconds: 0, page_bytes: 4096, kernel: "6"},
        {type: "heavy", us: 0, rss: 1228800, pss: 1, uss: 1, swap: 0, anon_swap: 1,
            categories: ("heap code_cache jit_data class_segments shared_classes gc_data " +
                "runtime_other malloc_arenas malloc_large thread_stacks libraries unknown"
                | split(" ") | map({(.): [102400, 0, 0]}) | add),
            counters: {heap_used: [10240, "heap"], unread: [null, "heap"]}},
        {type: "heavy", us: 2000000, counters: ({heap_used: 30720,
            metaspace_used: [4096, "class_segments"]}
            + ([range(200) | {"nmt.c\(.)": [8, "malloc_arenas"]}] | add))},
        {type: "reused", us: 4000000},
        {type: "end", us: 4000000, outcome: "ok", cpu_us: 1}' >run.jsonl
}

@test "JSON gives a counter's figures from its first sample on, and null if it was never read" {
    write_recording
    memrecorder report run.jsonl --format json >report.json
    assert_json report.json '.counters | length == 128' \
        '.counters.heap_used | .category == "heap" and .stats.mean_bytes == 25 * MiB' \
        '.counters.metaspace_used.stats.auc_byte_seconds == 8 * MiB' \
        '.counters.unread == {category: "heap", stats: null}' \
        '.categories.heap.rss.mean_bytes == 100 * MiB' '.warnings == []'
}

@test "CSV has a column for a counter that came late, also from a pipe" {
    write_recording
    memrecorder report - --format csv < <(cat run.jsonl) >series.csv
    local before
    before=$(sed -n '1s/,counter\..*//p' series.csv | awk -F, '{ print NF }')
    assert_equal "$(awk -F, '{ print NF }' series.csv | sort -u)" $((before + 128))
    run cut -d, -f$((before + 1))-$((before + 3)) series.csv
    assert_output "counter.heap_used_bytes,counter.unread_bytes,counter.metaspace_used_bytes
10485760,,
31457280,,4194304
31457280,,4194304"
}

@test "text puts counters under their categories, on one screen" {
    write_recording
    memrecorder report run.jsonl >summary.txt
    assert_regex "$(grep -A1 '^heap ' summary.txt | tail -n 1)" '^  heap_used +25.0 MiB'
    assert_regex "$(grep -A1 '^class_segments ' summary.txt | tail -n 1)" '^  metaspace_used +4.0 MiB'
    (($(wc -l <summary.txt) <= 23))
}

@test "counters of a category that is folded away take no rows" {
    write_recording
    jq -c 'if .us == 0 then .categories += {unknown: [4, 0, 0], mapped_files: [8, 0, 0],
        shared_memory: [8, 0, 0]} else . end | del(.counters)' run.jsonl >bare.jsonl
    jq -c 'if .us == 0 then .counters = {a: [4, "unknown"], b: [4, "unknown"], c: [4, "unknown"]}
        else . end' bare.jsonl >counted.jsonl
    memrecorder report bare.jsonl >bare.txt
    grep -q smaller bare.txt
    memrecorder report counted.jsonl | diff bare.txt -
}

@test "a counter that was last read long before the end has no last figure" {
    write_recording
    jq -c 'if .type == "reused" then {type: "heavy", us: 4000000, counters: {heap_used: null}}
        elif .type == "end" then .us = 9000000 else . end' run.jsonl >stale.jsonl
    memrecorder report stale.jsonl --json report.json >report.txt
    assert_json report.json '.counters.heap_used.stats | .last_bytes == null and .peak_bytes == 30 * MiB' \
        '.counters.metaspace_used.stats.last_bytes == 4 * MiB'
    grep -E 'heap_used .* 30.0 MiB +- ' report.txt

    # The report reads back.
    memrecorder compare report.json report.json >/dev/null
}
