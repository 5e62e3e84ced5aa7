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

# write_malloc FILE SAMPLE...: each is [milliseconds, MiB in malloc, kind]. The kind "light" has no
# walk, and "unread" has a walk without the counter. RSS is 20 MiB more.
write_malloc() {
    printf '%s\n' "${@:2}" | jq -sc '. as $all
        | {schema: "memrecorder.recording/1", pid: 7, command: ["app"], launched: false,
            detail: "full", interval_us: 1000000, unix_seconds: 0, page_bytes: 4096, kernel: "6"},
        {type: "join", us: 0, slot: 0, pid: 7, name: "app"},
        (keys[] as $i | .[$i] as [$ms, $mib, $kind] | ($ms * 1000) as $us | ($mib * 1024) as $size
            | {type: "light", $us, samples: [[0, 0, $size - if $i == 0 then -20480 else $all[$i - 1][1] * 1024 end]]},
              (select($kind != "light") | {type: "heavy", $us, estimated: ($kind == "estimated"),
                rss: ($size + 20480), pss: 1, uss: 1, swap: 0, hugetlb: 0, anon_swap: $size,
                unwalked: (if $kind == "estimated" then $size - 1024 else 0 end),
                categories: ({libraries: 20480, malloc_arenas: 1024, malloc_large: 0, unknown: 0}
                    + {(if $kind == "estimated" then "unknown" else "malloc_large" end): ($size - 1024)})}
                + if $kind == "estimated" then {} else
                    {counters: {malloc_in_use: [if $kind == "unread" then null else $size end, "malloc_arenas"]}} end),
              (select($kind == "phase") | {type: "phase", $us, name: "load"})),
        {type: "end", us: (.[-1][0] * 1000), outcome: "ok", cpu_us: 1}' >"$1"
}

# assert_no_gate FILE: the mean of malloc_in_use decides nothing, on either side of whole.jsonl.
assert_no_gate() {
    memrecorder compare "$1" whole.jsonl --json rise.json >/dev/null || true
    memrecorder compare whole.jsonl "$1" --json fall.json >/dev/null || true
    local result
    for result in rise.json fall.json; do
        assert_json $result 'all(.metrics[]; .name != "malloc_in_use.mean" or .gate == false)' \
            'any(.warnings[]; .code == "gate_skipped" and (.message | test("malloc_in_use.mean")))'
    done
    run -3 memrecorder compare whole.jsonl "$1" --metric malloc_in_use.mean
    run -3 memrecorder report "$1" --max malloc_in_use.mean=1G
    assert_output --regexp '95%.is.needed'
}

@test "a counter that was not read under the load is no gate and no budget" {
    write_malloc whole.jsonl '[0, 4]' '[5000, 4]' '[5001, 40]' '[9000, 40]' '[9001, 40]' '[10000, 40]'
    write_malloc half.jsonl '[0, 4]' '[5000, 4]' '[5001, 40, "unread"]' '[9000, 40, "unread"]' '[9001, 40]' '[10000, 40]'
    run -0 memrecorder compare half.jsonl whole.jsonl
    assert_no_gate half.jsonl
}

@test "a counter's short gap counts by the memory that it held" {
    write_malloc whole.jsonl '[0, 4]' '[5000, 4]' '[5001, 200]' '[5200, 200]' '[5201, 4]' '[10000, 4]'
    write_malloc burst.jsonl '[0, 4]' '[5000, 4]' '[5001, 200, "unread"]' '[5200, 200, "unread"]' '[5201, 4]' '[10000, 4]'
    memrecorder report burst.jsonl --format json >report.json
    assert_near report.json .counters.malloc_in_use.stats.coverage '9.8 * 4 / (9.8 * 4 + 0.2 * 200)' 1%
    run -0 memrecorder compare burst.jsonl whole.jsonl
    assert_no_gate burst.jsonl

    # The same gap hides nothing while the memory is level.
    write_malloc level.jsonl '[0, 4]' '[5000, 4, "unread"]' '[5200, 4]' '[10000, 4]'
    run -0 memrecorder report level.jsonl --max malloc_in_use.mean=4M
    run -1 memrecorder compare level.jsonl whole.jsonl --metric malloc_in_use.mean
}

@test "a counter does not cover memory that no walk saw" {
    write_malloc whole.jsonl '[0, 4]' '[1, 40]' '[9999, 40]' '[10000, 4]'
    write_malloc unseen.jsonl '[0, 4]' '[1, 40, "light"]' '[9999, 40, "light"]' '[10000, 40, "estimated"]' '[10000, 4]'
    assert_no_gate unseen.jsonl
}

@test "a counter changes when the light samples did, in the run and in a phase" {
    local estimate
    for estimate in '' '[10000, 80, "estimated"]'; do
        write_malloc run.jsonl '[0, 80]' '[1000, 80, "phase"]' '[9999, 80, "light"]' "$estimate" '[10000, 4]'
        memrecorder report run.jsonl --format json >report.json
        assert_near report.json .counters.malloc_in_use.stats.mean_bytes '80 * MiB' 1%
        assert_near report.json '.phases[1].counters.malloc_in_use.stats.mean_bytes' '80 * MiB' 1%
    done
}

@test "the page has a table of the counters, without their families" {
    write_recording
    jq -c 'if .type == "end" then {type: "collection", us, heap_live: 7168}, .
        else del(.counters["nmt.c\(range(1; 200))"]) end' run.jsonl >live.jsonl
    memrecorder report live.jsonl -o run.html
    run sed -n "/<section id='counters'/,/<\/section>/{s/<[^>]*>/ /g;p}" run.html
    assert_output --regexp 'heap_used +25.0 MiB +30.0 MiB +30.0 MiB +30.0 MiB'
    assert_output --regexp 'heap_live[^M]* 7.0 MiB'
    assert_output --partial 'The last heap_live is after'
    refute_output --regexp 'nmt|unread'

    jq -c 'del(.counters)' run.jsonl | memrecorder report - -o bare.html
    run -1 grep "id='counters'" bare.html
}
