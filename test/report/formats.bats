#!/usr/bin/env bats
# The formats that other tools read. The recordings are written here, so that every figure is known.

load ../helpers

FIXTURES=$ROOT/test/fixtures/release-0.1

# recording HEAP_MIB [EXIT_CODE [NAME]]: two seconds with that heap and 16 MiB of libraries.
# The second is a phase of that name, which is also the command's.
recording() {
    gojq -nc --argjson heap "$(($1 * 1024))" --argjson code "${2:-0}" --arg name "${3:-api}" '
        ($heap + 16384) as $rss |
        {schema: "memrecorder.recording/1", pid: 42, command: [$name], launched: true,
            detail: "full", interval_us: 1000000, unix_seconds: 1, page_bytes: 4096, kernel: "6.1"},
        {us: 0, type: "join", slot: 0, pid: 42, name: $name},
        {us: 0, type: "light", samples: [[0, 0, $rss]]},
        {us: 0, type: "heavy", rss: $rss, pss: null, uss: $heap, swap: 0, anon_swap: $heap,
            runtime: "v8", categories: {heap: [$heap, $heap, 0], libraries: [16384, 1024, 0]},
            counters: {heap_used: [2048, "heap"]}},
        {us: 0, type: "warning", code: "odd", message: "cannot open \($name) at all"},
        {us: 1000000, type: "ready"},
        {us: 1000000, type: "phase", name: $name},
        {us: 1000000, type: "light", samples: [1000000]},
        {us: 2000000, type: "score", value: 1500},
        {us: 2000000, type: "end", outcome: (if $code == 0 then "ok" else "command_failed" end),
            exit_code: $code, signal: null, cpu_us: 1}'
}

# runs FOLDER HEAP_MIB...
runs() {
    local folder=$1 heap count=0
    shift
    mkdir "$folder"
    for heap; do
        count=$((count + 1))
        recording "$heap" >"$folder/$count.jsonl"
    done
}

xpath() {
    xmllint --xpath "$1" out.xml
}

# What GitHub makes of out.md, as XML.
render() {
    { echo '<page>' && cmark-gfm --unsafe -e table -e autolink -e strikethrough out.md &&
        echo '</page>'; } >out.xml
}

# row NAME: the cells of that row of a rendered table.
row() {
    xpath "normalize-space(//tr[td[1]='$1'])"
}

@test "markdown has a run's figures, phases and budgets" {
    need cmark-gfm xmllint
    recording 100 >run.jsonl
    run -1 memrecorder report run.jsonl --max heap.peak=64M --max rss.mean=1G -o out.md
    render
    assert_equal "$(row rss)" 'rss 116.0 MiB 116.0 MiB 116.0 MiB'
    assert_equal "$(row pss)" 'pss - - -'
    assert_equal "$(row heap)" 'heap 100.0 MiB 100.0 MiB 100.0 MiB'
    assert_equal "$(row api)" 'api 116.0 MiB 116.0 MiB 100.0 MiB'
    assert_equal "$(row heap.peak)" 'heap.peak 64.0 MiB 100.0 MiB failed'
    assert_equal "$(row rss.mean)" 'rss.mean 1.00 GiB 116.0 MiB passed'
}

@test "markdown of a comparison names the category in its heading" {
    need cmark-gfm xmllint
    runs base 99 100 101
    runs new 119 120 121
    run -1 memrecorder compare base new -o out.md
    render
    assert_equal "$(xpath 'string(//h3)')" 'Memory regressed: heap.mean +20.0 MiB (+20.0%)'
    assert_regex "$(row heap.mean)" '^heap.mean 100.0 MiB ± 1.0 MiB 120.0 MiB ± 1.0 MiB .* regressed$'
    assert_equal "$(xpath 'count(//details//tr[td="libraries.mean"])')" 1
    run -1 memrecorder compare base new --metric rss.auc -o out.md
    render
    assert_regex "$(row rss.auc)" '^rss.auc 232.0 MiB\*s ± 2.0 MiB\*s .*\*s to .*\*s regressed$'
}

@test "names stay plain text in every format" {
    need cmark-gfm xmllint
    # shellcheck disable=SC2016 # the backticks are the name's
    local name='`a\|b` <i>&"@me *x* [l](u) www.example.com'
    recording 100 0 "$name" >run.jsonl
    memrecorder report run.jsonl -o out.md
    render
    assert_equal "$(xpath 'string(//h3/code)')" "$name"
    assert_equal "$(xpath 'string(//table[last()]//tr[last()]/td[1]/code)')" "$name"
    assert_equal "$(xpath 'string(//blockquote/p)')" "Warning: cannot open $name at all"
    assert_equal "$(xpath 'count(//i | //a | //em | //text()[contains(., "@")][not(parent::code)])')" 0

    memrecorder report run.jsonl -o out.xml --label "$name"$'\e\n\xff\xef\xbf\xbf'
    assert_equal "$(xpath 'string(//testcase/@classname)')" "$name"'\x1b\x0a\xff'$'\xef\xbf\xbd'
    memrecorder report run.jsonl --format bencher -o out.json
    assert_equal "$(json out.json 'keys | map(select(endswith("startup") | not)) | last')" "$name / $name"
    memrecorder report run.jsonl -o out.trace
    assert_equal "$(json out.trace '.traceEvents[] | select(.ph == "M").args.name')" "$name"
}

@test "JUnit has a case for each budget, which the worst run decides" {
    need xmllint
    runs all 100 130 100
    run -3 memrecorder report all --max heap.peak=120M --max rss.peak=1G --max pss.mean=1G -o out.xml
    assert_equal "$(xpath 'concat(//@tests, count(//testcase), //@failures, count(//failure))')" 4422
    assert_equal "$(xpath 'string(//testcase[2]/failure)')" '130.0 MiB, limit 120.0 MiB'
    assert_equal "$(xpath 'string(//testcase[4]/failure/@message)')" 'not measured'
}

@test "JUnit fails just when the comparison does" {
    need xmllint
    runs base 99 100 101
    runs new 119 120 121
    runs noisy 60 100 140
    run -1 memrecorder compare base new -o out.xml
    assert_regex "$(xpath 'string(//testcase[@name="heap.mean"]/failure)')" '^regressed: \+20.0 MiB'
    run -0 memrecorder compare base base -o out.xml
    assert_equal "$(xpath 'count(//failure | //error | //skipped)')" 0
    run -0 memrecorder compare base noisy -o out.xml
    assert_equal "$(xpath 'concat(count(//failure), count(//*[@name="verdict"]/skipped))')" 01
}

@test "a failed or cut-off run is an error in JUnit, and is kept from the dashboards" {
    need xmllint
    recording 100 7 >failed.jsonl
    recording 100 | head -n -1 >cut.jsonl
    local file format
    for file in failed.jsonl cut.jsonl; do
        memrecorder report "$file" -o out.xml
        assert_regex "$(xpath 'string(//error)')" 'exited with 7|cut off'
        for format in bencher github-benchmark; do
            run memrecorder report "$file" --format "$format" -o out.json
            assert_error 3 'nothing was written'
            assert [ ! -e out.json ]
        done
    done
}

@test "version 1 of Bencher's format has the same measures, in one variant of each benchmark" {
    runs all 90 100 110
    memrecorder report all --format bencher --label shop -o v0.json
    memrecorder report all --format bencher-v1 --label shop -o v1.json
    assert_json v1.json 'length == 3' 'all(.[]; length == 1 and (.[0] | keys) == ["measures", "parameters"])' \
        "map_values(.[0].measures) == $(<v0.json)"
}

@test "the dashboards get the mean and the spread, and nothing empty or unmeasured" {
    runs all 90 100 110
    memrecorder report all --format bencher --label shop -o out.json
    assert_json out.json 'keys == ["shop", "shop / api", "shop / startup"]' \
        '.shop["heap-mean-bytes"] == {value: (100 * MiB), lower_value: (90 * MiB), upper_value: (110 * MiB)}' \
        '.shop | keys == ["anon-swap-mean-bytes", "heap-mean-bytes", "libraries-mean-bytes",
            "rss-mean-bytes", "rss-peak-bytes", "score", "uss-mean-bytes"]'
    memrecorder report all --format github-benchmark -o out.json
    assert_json out.json 'all(.value > 0 and (.name | test("score|pss") | not))' \
        'map(.name) | length == (unique | length)' \
        'any(. == {name: "api / heap.mean", unit: "MiB", value: 100, range: "± 10.000", extra: "3 runs"})'
}

@test "a report keeps the note that rss is a sum over processes" {
    run -0 memrecorder report "$FIXTURES/tracked.json" --format markdown
    assert_output --partial 'is a sum over processes'
}

@test "a report gives what its recording does, and a bench file its runs" {
    recording 100 >run.jsonl
    memrecorder report run.jsonl --json report.json
    local format
    for format in markdown junit bencher github-benchmark; do
        memrecorder report run.jsonl --format "$format" -o expected
        memrecorder report - --format "$format" -o actual <report.json
        diff expected actual
    done
    memrecorder report "$FIXTURES/bench.json" --format github-benchmark -o out.json
    assert_near out.json '.[] | select(.name | endswith(" / rss.peak")).value * MiB' \
        "$(json "$FIXTURES/bench.json" '[.runs[].footprint.rss.peak_bytes] | add / length')" KiB
    assert_json out.json 'all(.extra == "3 runs")'
}

@test "a trace has the counters, the phases and the first response" {
    recording 100 >run.jsonl
    run -0 memrecorder report run.jsonl --format perfetto -o out.json
    assert_line 'memrecorder: warning: cannot open api at all'
    assert_json out.json '.traceEvents | all(.pid == 42)' \
        '[.traceEvents[] | select(.ph == "C") |
            {"\(.name) \(.args | keys[])": (.args[] / MiB)}] | add == {"total rss": 116, "total swap": 0,
            "process rss": 116, "total uss": 100, "total anon_swap": 100, "category heap": 100,
            "category libraries": 16, "counter heap_used": 2}' \
        '[.traceEvents[] | select(.ph == "X" or .ph == "i") | [.name, .ts, .dur]] == [["run", 0, 2e6],
            ["startup", 0, 1e6], ["api", 1e6, 1e6], ["first response", 1e6, null], ["finding", 2e6, null]]'
}

@test "a trace of a tree peaks where its samples do, and follows each process" {
    memrecorder report "$FIXTURES/tracked.jsonl" -o out.trace
    memrecorder report "$FIXTURES/tracked.jsonl" -o out.csv
    assert_equal "$(json out.trace '[.traceEvents[] | select(.name == "total").args.rss] | max')" \
        "$(grep ,light, out.csv | cut -d , -f 3 | sort -n | tail -n 1)"
    assert_json out.trace '[.traceEvents[] | select(.name == "process").pid] | unique | length == 2'
}

@test "a format that makes no sense is refused, with those that do" {
    recording 100 >run.jsonl
    memrecorder report run.jsonl --json report.json
    run memrecorder compare report.json report.json --format perfetto
    assert_error 2 'perfetto cannot show a comparison; these can: text, json, .*markdown'
    run memrecorder report report.json -o out.trace
    assert_error 2 'this is a .*, not a recording.*--format markdown'
    assert [ ! -e out.trace ]
}
