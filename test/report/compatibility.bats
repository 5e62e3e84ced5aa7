#!/usr/bin/env bats
# What users stored with an earlier release still opens, and what their scripts name still exists.
# The files in test/fixtures/release-* are frozen: if a test fails here, fix the program.

load ../helpers
load ../daemon

setup() {
    common_setup
    cp -r "$ROOT/test/fixtures/release-0.1/." .
}

# assert_holds OLD NEW [FILTER]: NEW has every value of OLD in the same place, and maybe more.
# Messages may be reworded, and another processor may round a last digit differently.
assert_holds() {
    run -0 gojq -rn --slurpfile old "$1" --slurpfile new "$2" "def part: .[0] | ${3:-.};"'
        ($new | part) as $new | $old | part
        | del(.warnings[]?.message, .runs[]?.warnings[]?.message)
        | paths(type | IN("object", "array") | not) as $path
        | getpath($path) as $was | ($new | getpath($path)) as $is
        | select(if [$was, $is | type] == ["number", "number"]
            then ($was - $is | fabs) > 1e-6 * ([($was | fabs), 1] | max)
            else $was != $is or ($new | getpath($path[:-1]) | has($path[-1]) | not) end)
        | "\($path | map(tostring) | join(".")) was \($was), and is \($is)"'
    refute_output
}

# assert_kept LIST <<<LINES: each line of the frozen list is among them.
assert_kept() {
    sort -u >present
    [[ -s $1 ]]
    run -0 comm -23 <(sort -u "$1") present
    refute_output
}

flags() {
    local command
    for command in record report snapshot top disclaim cold trim bench compare tune leaks mark doctor; do
        memrecorder "$command" --help | flags_in "$command"
    done
    memrecorderd --help | flags_in memrecorderd
}

flags_in() {
    sed '/^Examples:/,$d' | sed -nE 's/^ {2,6}((-.), )?(--[a-z-]+).*/\2\n\3/p' | sed -n "s/^-/$1 -/p"
}

# Fields, and the names that one may hold. schemas.bats holds real results to these schemas.
schema_names() {
    jq -r '(input_filename | sub(".*/"; "") | sub("\\..*"; "")) as $kind | .. | objects
        | ((.properties | objects | keys[]), ((.examples, .enum) | arrays[] | strings | "=" + .))
        | "\($kind) \(.)"' "$ROOT"/schemas/*.schema.json
}

# The metrics that the daemon's test below sees, and for those that take privileges, the source.
metric_names() {
    sed -E 's/^memrecorder_//; s/[ {].*//' metric-shapes.txt
    grep -rhoP '"\K[a-z_]+(?=")' "$ROOT"/{daemon/metrics,lib/model}
}

# Types, and the names of labels.
metric_shapes() {
    sed -nE 's/^# TYPE //p; s/="[^"]*"//g; s/^(memrecorder_[^ ]*\}) .*/\1/p'
}

@test "recordings give the reports that their runs gave" {
    local name
    for name in jvm tracked rounds growth failed; do
        memrecorder report "$name.jsonl" --format json >now.json
        assert_holds "$name.json" now.json
    done
    memrecorder report tracked.jsonl --baseline startup --json now.json >/dev/null
    assert_holds difference.json now.json
}

@test "the daemon's segments give the report that it wrote" {
    memrecorder report state/api --format json >now.json
    assert_holds state/api/*/report.json now.json
}

@test "recordings open in every format, and CSV has its columns" {
    local format
    for format in text csv markdown html svg junit perfetto folded bencher github-benchmark; do
        memrecorder report tracked.jsonl --format "$format" -o now
        [[ -s now ]]
    done
    memrecorder report jvm.jsonl -o now.csv
    head -n 1 now.csv | tr , '\n' | assert_kept columns.txt
}

@test "saved reports give what their recordings give" {
    local name format
    for name in jvm tracked rounds growth; do
        for format in bencher github-benchmark; do
            diff <(memrecorder report "$name.json" --format "$format") \
                <(memrecorder report "$name.jsonl" --format "$format")
        done
        memrecorder compare "$name.json" "$name.jsonl" --threshold 0.001% --json now.json >/dev/null
        assert_json now.json '.metrics | length > 5 and all(.base == .new)'
    done
}

@test "a saved report's counter with gaps is no gate" {
    run -3 memrecorder compare jvm.json jvm.json --metric malloc_in_use.mean
    run -0 memrecorder compare tracked.json tracked.json --metric malloc_in_use.mean
}

@test "a bench file compares as it did" {
    run memrecorder compare bench.json state/api --json now.json
    # The number of runs that would settle a figure is advice, which follows the rule for a verdict.
    assert_holds comparison.json now.json 'del(.metrics[].more_runs)'
}

@test "rules claim the same ranges of a saved smaps" {
    memrecorder snapshot --smaps actor.smaps --rules app.rules --json now.json >/dev/null
    assert_json snapshot.json '[.ranges[] | select(.evidence == "rule").label] | unique | length == 3'

    # What no rule claims may come to be classified better.
    assert_holds snapshot.json now.json \
        '{schema, target, totals, ranges: [.ranges[] | select(.evidence == "rule")]}'
}

@test "the daemon's config means what it meant" {
    local meaning
    run -0 memrecorderd --config memrecorderd.conf --check
    for meaning in '[::1]:9748' "$SCRATCH/metrics.prom" "$SCRATCH/state" '512.0 MiB' '9 days' \
        '2.0 MiB' 1h30m 3% '^java .*api\.jar #[0-9]+' 'uid 0' '250 ms, detail full, 3 rules' \
        'jit_data, class_segments' libzip.so '31 s' '48.0 MiB' gently 'huge pages' 11m00s 2m00s \
        /run/nginx.pid 'without children' '7 s, detail rollup, not recorded' \
        system.slice/search.service 'disclaim auto'; do
        assert_output --partial "$meaning"
    done
}

@test "the daemon goes on in an earlier state_dir, and serves the released metrics" {
    daemon_config <<<"[target api]
name = $(tag api)
interval = 100ms"
    start_subject actor "name=$(tag api)" anon=1M ready stay
    start_daemon
    await_metric 'heavy_samples_total api' '> 0'
    wait_until compgen -G 'state/api/000002-*/000001.jsonl'
    scrape | metric_shapes | assert_kept metric-shapes.txt
    scrape | metric_shapes | assert_kept "$ROOT/test/fixtures/release-0.2/metric-shapes.txt"
    stop_daemon
    diff -r "$ROOT"/test/fixtures/release-0.1/state/api/000001-* state/api/000001-*
}

@test "released flags, JSON fields and metrics still have their names" {
    flags | assert_kept flags.txt
    schema_names | assert_kept json-names.txt
    metric_names | assert_kept metrics.txt
}

@test "what release 0.2 stored gives the same figures, and its names are still there" {
    local name
    cp "$ROOT"/test/fixtures/release-0.2/* .
    for name in jvm tree tracked rounds killed; do
        memrecorder report "$name.jsonl" --format json >now.json
        assert_holds "$name.json" now.json 'del(.findings[] | .message, .advice)'
        diff <(memrecorder report "$name.json" --format bencher) \
            <(memrecorder report "$name.jsonl" --format bencher)
    done
    run memrecorder compare bench.json tracked.json --json now.json
    assert_holds comparison.json now.json 'del(.metrics[].more_runs)'
    run -0 memrecorderd --config memrecorderd.conf --check
    assert_output --regexp 'stalls of up to 0.7%, pauses of up to 35 ms.*containers: each'

    flags | assert_kept flags.txt
    schema_names | assert_kept json-names.txt
    metric_names | assert_kept metrics.txt
    memrecorder report jvm.jsonl --format csv | sed -n '1s/,/\n/gp' | assert_kept columns.txt
}
