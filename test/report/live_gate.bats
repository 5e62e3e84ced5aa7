#!/usr/bin/env bats
# The gates on the live heap and on malloc's bytes in use, and what a verdict gives as its cause.
# shellcheck disable=SC2016 # the $ are jq's

load ../helpers
load ../hotspot

# side FOLDER LIVE HEAP IN-USE ARENAS [BASIS]: five recordings with those sizes in MiB. The heap and
# the arenas vary by up to 4% of NOISE (default 100), and the counters by 0.04%.
side() {
    mkdir "$1"
    local run
    for run in -2 -1 0 1 2; do
        gojq -nc --argjson sizes "[$2, $3, $4, $5]" --argjson run "$run" --arg basis "${6-}" \
            --argjson noise "${NOISE:-100}" '
            ($sizes | map(. * 1024)) as [$live, $heap, $in_use, $arenas]
            | def steady: . * (1 + $run / 5000) | round;
            {heap: ($heap + $run * $noise * 20), malloc_arenas: $arenas, libraries: 20480} as $categories
            | ($categories | add) as $rss
            | {schema: "memrecorder.recording/1", pid: 9, command: ["java"], launched: true, detail: "full",
                interval_us: 500000, unix_seconds: 0, page_bytes: 4096, kernel: "6"},
            {type: "join", us: 0, slot: 0, pid: 9, name: "java"},
            {type: "light", us: 0, samples: [[0, 0, $rss]]},
            (range(3) | {type: "heavy", us: (. * 500000), $rss, pss: $rss, uss: $rss, swap: 0,
                anon_swap: ($rss - 20480), $categories,
                counters: {malloc_in_use: [($in_use | steady), "malloc_arenas"],
                    heap_live: [($live | steady), "heap", ($basis | select(. != "") // "partial_collection")]}}),
            (select($basis == "") | {type: "collection", us: 1000000, heap_live: ($live | steady)}),
            {type: "end", us: 1000000, outcome: "ok", cpu_us: 1}' >"$1/$run.jsonl"
    done
}

metric() {
    echo ".metrics[] | select(.name == \"$1\")"
}

@test "10% more live heap fails while the footprint is lost in noise, and the program keeps more" {
    side base 40 100 10 12
    side new 44 101 10 12
    run -1 memrecorder compare base new --json result.json
    assert_output --regexp 'Verdict: regressed: heap_live.last \+4.0 MiB. The program keeps more.'
    assert_json result.json '.cause == "keeps_more"' "$(metric heap.mean).verdict == \"inconclusive\""
    run -0 memrecorder compare new base --metric heap_live --json result.json
    assert_json result.json '.verdict == "improved" and .cause == "keeps_less"'
}

@test "2% more of a small live heap passes by default, and fails at a threshold of 1%" {
    side base 12 100 10 12
    side new 12.24 100 10 12
    run -0 memrecorder compare base new
    run -1 memrecorder compare base new --threshold 1%
    run -0 memrecorder compare base new --threshold 1% --threshold 1M
}

@test "a larger heap around the same live data is the runtime's sizing, in every format" {
    side base 40 100 10 12
    side new 40 160 12 14
    local format
    for format in text markdown junit html; do
        run -1 memrecorder compare base new --format "$format" --json result.json -o "out.$format"
        grep -q 'The runtime sized itself' "out.$format" || fail "$format does not give the cause"
    done
    assert_json result.json '.cause == "runtime_sizing"' "$(metric heap_live.last).verdict == \"unchanged\""
}

@test "malloc's bytes in use gate though the arenas have room for them, and free room is sizing" {
    side base 40 100 10 30
    side keeps 40 100 20 30
    side fragments 40 100 10 60
    run -1 memrecorder compare base keeps --json result.json
    assert_json result.json '.cause == "keeps_more"' "$(metric malloc_in_use.mean) | .gate and .verdict == \"regressed\""
    run -1 memrecorder compare base fragments --json result.json
    assert_json result.json '.cause == "runtime_sizing"'
}

@test "a live heap that may hold old garbage is no default gate, and explains nothing" {
    side base 40 100 10 12 partial_collection
    side new 60 100 10 12 partial_collection
    side larger 40 160 10 12 partial_collection
    side concurrent 60 100 10 12 full_collection
    side requested 40 100 10 12
    run -0 memrecorder compare base new --json result.json
    assert_warning result.json inexact_live_heap
    assert_json result.json "$(metric heap_live.last).gate == false"
    run -0 memrecorder compare requested concurrent
    run -1 memrecorder compare base new --metric heap_live.last --json result.json
    assert_warning result.json inexact_live_heap
    run -1 memrecorder compare base larger --json result.json
    assert_json result.json '.cause == null'
}

@test "a baseline without the counters skips their gates, unless they were named" {
    side new 40 100 10 12
    mkdir base
    memrecorder report new/0.jsonl --format json | gojq '.counters = {}' >base/old.json
    run -0 memrecorder compare base new --json result.json
    assert_json result.json 'any(.warnings[]; .code == "gate_skipped" and (.message | test("heap_live.last")))'
    run -3 memrecorder compare base new --metric heap_live
}

@test "counters are budgets" {
    side runs 40 100 10 12
    run -0 memrecorder report runs/0.jsonl --max heap_live=41M --max malloc_in_use.peak=11M
    run -1 memrecorder report runs/0.jsonl --max heap_live.last=39M
    run -3 memrecorder report runs/0.jsonl --max heap_used.mean=1G
    run memrecorder report runs/0.jsonl --max heap_liv.last=1G
    assert_error 2 'heap_live'
}

@test "a wide interval is inconclusive, even if all of it is below the threshold" {
    NOISE=10 side base 40 100 10 12
    NOISE=300 side new 40 90 10 12
    run -0 memrecorder compare base new --metric heap.mean --json result.json
    assert_json result.json "$(metric heap.mean) | .difference_interval[1] < .threshold" '.verdict == "inconclusive"'
    run -0 memrecorder compare base base --json result.json
    assert_json result.json '.verdict == "unchanged"' \
        '.metrics | all(.threshold as $most | .difference_interval | all(fabs <= $most))'
}

# bats test_tags=slow
@test "a real JVM with 10% more live heap in the same fixed heap is caught, and bench stops early" {
    need_class Live
    need_memory_access
    local java='java -Xms256m -Xmx256m -XX:+AlwaysPreTouch -XX:+UseParallelGC Live'
    run -1 memrecorder bench --max-runs 12 --metric heap_live --prepare 'rm -f ready' \
        --ready 'test -e ready' --load true --json result.json "$java 40000 churn" "$java 44200 churn"
    assert_json result.json '.cause == "keeps_more" and .new.run_count < 12'
    assert_near result.json "$(metric heap_live.last).difference" '4200 * 1020' 5%

    memrecorder bench --runs 1 --no-final-gc --prepare 'rm -f ready' --ready 'test -e ready' --load true \
        --json one.json "$java 40000 churn"
    assert_json one.json '.runs[0].counters.heap_live.basis == "partial_collection"'
}
