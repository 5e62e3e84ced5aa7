#!/usr/bin/env bats
# compare's gates: on real runs, and on generated reports whose figures are chosen.
# shellcheck disable=SC2016 # the $ are jq's

load ../helpers
load ../recorder

# recording DETAIL MIB: prints a recording of one second, in which the program holds that much.
recording() {
    gojq -nc --arg detail "$1" --argjson kib $(($2 << 10)) '
        {schema: "memrecorder.recording/1", pid: $kib, command: ["actor"], launched: false, $detail,
            interval_us: 500000, unix_seconds: 0, page_bytes: 4096, kernel: "6"},
        {type: "join", us: 0, slot: 0, pid: $kib, name: "actor"},
        (range(3) | (. * 500000) as $us | {type: "light", $us, samples: [[0, 0, $kib]]},
            (select($detail != "light") | {type: "heavy", $us, rss: $kib, pss: $kib, uss: $kib,
                swap: 0, anon_swap: $kib, categories: {heap: $kib}})),
        {type: "end", us: 1000000, outcome: "ok", cpu_us: 1}'
}

setup_file() {
    recording full 8 >"$BATS_FILE_TMPDIR/model.jsonl"
    "$BUILD/memrecorder" report "$BATS_FILE_TMPDIR/model.jsonl" --format json \
        >"$BATS_FILE_TMPDIR/model.json"
}

# runs FOLDER HEAP/MALLOC...: a report for each pair of sizes in MiB, with 30 MiB of libraries.
runs() {
    local folder=$1 sizes number=0
    shift
    mkdir "$folder"
    for sizes; do
        number=$((number + 1))
        gojq --argjson heap "${sizes%/*}" --argjson malloc "${sizes#*/}" '
            .footprint.rss as $model
            | def stats: (. * 1048576 | round) as $bytes | $model | .mean_bytes = $bytes
                | .peak_bytes = $bytes;
            .footprint = {rss: ($heap + $malloc + 30 | stats), anon_swap: ($heap + $malloc | stats)}
            | .categories = ({heap: $heap, malloc_arenas: $malloc, libraries: 30}
                | map_values({rss: stats}))' \
            "$BATS_FILE_TMPDIR/model.json" >"$folder/$number.json"
    done
}

# edit FILE FILTER
edit() {
    gojq "$2" "$1" >edited && mv edited "$1"
}

# metric NAME: prints a filter for that metric of a comparison.
metric() {
    echo ".metrics[] | select(.name == \"$1\")"
}

@test "real runs: a larger program regresses, a smaller improves, from reports or recordings" {
    local side
    for side in small=16M large=64M; do
        start_subject actor "anon=${side#*=}" ready stay
        record_until '.footprint.anon_swap != null'
        mv run.jsonl "${side%=*}.jsonl"
        mv report.json "${side%=*}.json"
    done
    run -1 memrecorder compare small.json large.json --json reports.json
    assert_line --partial "Verdict: regressed"
    assert_json reports.json '.schema == "memrecorder.compare/1" and .verdict == "regressed"' \
        "$(metric rss.peak) | .difference / MiB | . > 47 and . < 49" \
        '.metrics | all(.interval == null)'
    assert_warning reports.json single_run
    assert_output --partial "each side has one run"

    run -1 memrecorder compare <(cat small.jsonl) large.jsonl --json recordings.json
    assert_equal "$(json recordings.json .metrics)" "$(json reports.json .metrics)"
    run -0 memrecorder compare large.jsonl small.json --json -
    assert_output --partial '"improved"'
}

@test "the interval is Welch's" {
    runs base 100/20 102/20 98/20 101/20 99/20
    runs new 108/20 112/20 110/20 106/20 114/20
    run -1 memrecorder compare base new --metric heap.mean --json result.json
    # The standard error is 1.581 with 5.88 degrees of freedom, for which t is 2.459.
    assert_near result.json "$(metric heap.mean).interval[0]" 0.0611 0.0002
    assert_near result.json "$(metric heap.mean).interval[1]" 0.1389 0.0002
    assert_json result.json '[.metrics[] | select(.gate).name] == ["heap.mean"]'
}

@test "10 MiB of native memory is caught and named, though the heap's noise hides it" {
    runs base 140/20 200/21 150/19 190/20 170/21
    runs new 130/30 185/31 145/29 180/30 150/31
    run -1 memrecorder compare base new --json result.json
    assert_line --partial "regressed: malloc_arenas.mean +10.0 MiB"
    assert_json result.json "$(metric rss.peak).change < 0"
}

@test "noise is inconclusive, says how many runs would settle it, and fails only when asked" {
    runs base 140/20 200/20 170/20
    runs new 150/20 215/20 175/20
    run -0 memrecorder compare base new --json result.json
    assert_line --partial "The noise is too great to tell: about"
    assert_json result.json '.verdict == "inconclusive" and .passed and .more_runs > 10'
    run -1 memrecorder compare base new --fail-inconclusive
    assert_output --partial "not pass."
}

@test "a change must pass each threshold that is given" {
    runs base 100/20 100.1/20 99.9/20
    runs new 112/20 112.1/20 111.9/20
    run -1 memrecorder compare base new
    run -0 memrecorder compare base new --threshold 15%
    assert_line --partial "Verdict: unchanged"
    run -1 memrecorder compare base new --threshold 10M
    run -0 memrecorder compare base new --threshold 13M
    run -0 memrecorder compare base new --threshold 1% --threshold 13M
    run memrecorder compare base new --threshold 0.05
    assert_error 2 "neither a percentage"
}

@test "PSS, which other processes change, is no gate by default" {
    runs base 100/20
    runs new 100/20
    edit base/1.json '.footprint.pss = (.footprint.rss | .mean_bytes /= 3)'
    edit new/1.json '.footprint.pss = .footprint.rss'
    run -0 memrecorder compare base new
    run -1 memrecorder compare base new --metric PSS.mean
}

@test "a lower score is worse, and gates when it is named" {
    runs base 100/20
    runs new 100/20
    edit base/1.json '.score = 1000'
    edit new/1.json '.score = 800'
    run -0 memrecorder compare base new --json result.json
    assert_json result.json "$(metric score) | .change == -0.2 and .verdict == \"regressed\""
    run -1 memrecorder compare base new --metric score
}

@test "a failed run, a cut-off run and a figure that was not measured pass no gate" {
    runs base 100/20 100/20 100/20
    runs failed 100/20 100/20 10/2
    edit failed/3.json '.outcome = "command_failed"'
    run -1 memrecorder compare base failed --json result.json
    assert_warning result.json failed_run
    assert_json result.json "$(metric rss.mean).change == 0" '.verdict == "inconclusive"'

    recording full 8 >whole.jsonl
    head -n -1 whole.jsonl >cut.jsonl
    run -1 memrecorder compare whole.jsonl cut.jsonl --json result.json
    assert_warning result.json failed_run

    run -3 memrecorder compare base base --metric load:rss.mean --json result.json
    assert_warning result.json not_measured
}

@test "one run that did not measure a gate makes the status 3, and nothing has improved" {
    runs base 300/20 300/20 300/20
    runs new 10/2 10/2 10/2
    edit new/2.json '.footprint.anon_swap = null'
    run -3 memrecorder compare base new --json result.json
    refute_output --partial improved
    assert_output --partial 'anon_swap.mean (new)'
    assert_warning result.json not_measured
    assert_json result.json '.verdict == "inconclusive" and (.passed | not)' \
        "$(metric anon_swap.mean) | .gate and .new == null"
    run -3 memrecorder compare new base
    run -3 memrecorder compare base new --format junit
    assert_output --partial '<error message="inconclusive"'
    run -0 memrecorder compare base new --metric rss.mean
}

@test "runs made with --detail light are compared on what they measured" {
    recording light 8 >small.jsonl
    recording light 64 >large.jsonl
    memrecorder report large.jsonl --format json >large.json
    run -0 memrecorder compare large.json large.json --json result.json
    assert_warning result.json gate_skipped
    run -1 memrecorder compare small.jsonl large.json
    run -1 memrecorder compare "$BATS_FILE_TMPDIR/model.json" large.json
    run -3 memrecorder compare large.json large.json --metric heap.mean
}

@test "a null category is not zero, and its memory in unknown is no change" {
    runs known 100/20
    runs null 100/20
    edit null/1.json '.categories |= (.unknown = .heap | .heap = {rss: null})'
    local sides
    for sides in 'known null' 'null known'; do
        # shellcheck disable=SC2086
        run -0 memrecorder compare $sides --json result.json
        refute_output --regexp 'improved|regressed'
        assert_warning result.json gate_skipped
        assert_json result.json '.verdict == "unchanged"' \
            "$(metric heap.mean) | .difference == null and ([.base, .new] | sort == [null, 100 * MiB])"
    done
    run -0 memrecorder compare known null --format svg
    assert_output --partial '>150.0 MiB<'
    refute_output --regexp '>[-+]?100\.0 MiB<'
    run -3 memrecorder compare known null --metric heap.mean
    run -3 memrecorder compare known null --metric unknown.mean

    gojq '.categories.unknown.rss.mean_bytes *= 2' null/1.json >larger.json
    run -1 memrecorder compare null larger.json
    assert_output --partial 'regressed: unknown.mean'
}

@test "a comparison repeats its runs' warnings in every format" {
    runs base 100/20 100/20
    runs new 100/20 100/20
    edit base/1.json '.warnings = [{code: "old", message: "Quokka"}]'
    edit new/1.json '.warnings = [{code: "young", message: "Wombat"}]'
    edit new/2.json '.warnings = [{code: "young", message: "Wombat"}]'
    local format
    for format in text json markdown html svg junit; do
        memrecorder compare base new --format "$format" -o "out.$format"
        grep -F '1 of 2 base runs: Quokka' "out.$format"
        grep -F 'new: Wombat' "out.$format"
    done
    assert_warning out.json young
}

# set_mean FOLDER METRIC MIB...: sets the metric in each run, in turn.
set_mean() {
    local size number=0
    for size in "${@:3}"; do
        number=$((number + 1))
        edit "$1/$number.json" ".footprint.$2 = (.footprint.rss | .mean_bytes = $size * 1048576)"
    done
}

@test "hugetlb and unmapped_shmem gate by default, where they are not zero" {
    local name side
    for name in hugetlb unmapped_shmem; do
        rm -rf old zero some more
        runs old 300/20 300/20
        for side in zero some more; do runs "$side" 100/20 100/20; done
        set_mean zero "$name" 0 0
        set_mean some "$name" 100 200
        set_mean more "$name" 400 401

        run -0 memrecorder compare zero zero --json result.json
        refute_output --partial "$name"
        assert_json result.json "[$(metric "$name.mean")] == []"
        run -1 memrecorder compare zero some
        assert_output --partial "regressed: $name.mean +150.0 MiB"
        set_mean some "$name" 200 201
        run -1 memrecorder compare some more

        run -0 memrecorder compare old zero
        assert_output --partial 'Verdict: improved'
        refute_output --partial "$name"
        run -0 memrecorder compare old some --json result.json
        refute_output --partial improved
        assert_warning result.json gate_skipped
    done
}

@test "a comparison of trees leads with PSS, and its JSON keeps its order and its gates" {
    runs base 400/20
    edit base/1.json '.most_processes = 4 | .footprint.pss = (.footprint.rss | .mean_bytes /= 4)
        | .categories[] |= (.pss = (.rss | .mean_bytes /= 4))'
    run -0 memrecorder compare base base --json result.json
    assert_line --index 3 --regexp '^pss.mean +112.5 MiB +112.5 MiB'
    assert_line --regexp '^  heap +100.0 MiB'
    assert_line --regexp '^heap.mean +400.0 MiB'
    assert_json result.json '.metrics[0].name == "anon_swap.mean"' "$(metric pss.mean).gate | not"
    run -0 memrecorder compare base base --format markdown
    assert_line --index 2 --partial '**Mean PSS** went from 112.5 MiB'
    memrecorder compare base base -o page.html
    grep -m 1 "class='tile " page.html | grep pss.mean
}

@test "runs of different commands in one directory are reported apart, or pooled with a warning" {
    runs mixed 100/20 400/20 102/20
    edit mixed/2.json '.target.command = ["other"]'
    memrecorder report mixed --format bencher -o bencher.json
    assert_json bencher.json 'length == 2' '.other["heap-mean-bytes"].value == 400 * MiB' \
        'del(.other)[]["heap-mean-bytes"].value == 101 * MiB'
    run -0 memrecorder report mixed --format markdown
    assert_equal "$(grep -c '^### Memory of' <<<"$output")" 2
    assert_output --partial 'different commands'
    run -1 memrecorder report mixed --format junit --max heap.mean=200M
    assert_output --partial 'failures="1"'

    run -0 memrecorder report mixed --format bencher --label all -o bencher.json
    assert_output --regexp "different commands, such as '.*actor.*' and 'other'"
    assert_json bencher.json 'keys == ["all"]'
    run -0 memrecorder compare mixed mixed --json result.json
    assert_warning result.json different_commands

    edit mixed/1.json '.target.command = ["x" * 300, "a"]'
    edit mixed/2.json '.target.command = ["x" * 300, "b"]'
    run memrecorder report mixed --format bencher
    assert_error 2 'would share the name'
}

@test "a null duration is refused" {
    runs base 100/20
    gojq '.duration_seconds = null' base/1.json >null.json
    run memrecorder compare base null.json
    assert_error 2 'null.json: duration_seconds must be a number'
}

@test "sides from different kernels, page sizes or intervals get a warning each" {
    runs base 100/20
    runs new 100/20
    edit new/1.json '.recorder += {kernel: "5.10.0", page_size: 65536, interval_seconds: 7}'
    run -0 memrecorder compare base new --json result.json
    assert_warning result.json different_kernels
    assert_warning result.json different_page_sizes
    assert_warning result.json different_intervals
}

@test "a folder's runs count once each, and its other files are ignored" {
    mkdir runs
    recording full 16 >runs/a.jsonl
    memrecorder report runs/a.jsonl --format json >runs/a.json
    gojq '{schema: "memrecorder.bench/1", runs: [., .]}' "$BATS_FILE_TMPDIR/model.json" >runs/b.json
    echo "a log" >runs/log.txt
    echo '{"name": "other"}' >runs/package.json
    run -0 memrecorder compare runs runs --json result.json
    assert_json result.json '.base.run_count == 3'

    head -c 500 runs/a.json >runs/c.json
    run memrecorder compare runs runs
    assert_error 2 "runs/c.json:[0-9]+: the JSON is cut off"
}

@test "a report reads the same with a BOM and CRLF; other files get the cause" {
    runs base 100/20
    { printf '\xef\xbb\xbf' && sed 's/$/\r/' base/1.json; } >saved.json
    run -0 memrecorder compare base saved.json --json result.json
    assert_json result.json '.metrics | length > 3 and all(.change == 0)'

    { echo '$ cat report.json' && cat base/1.json; } >pasted.json
    run memrecorder compare base pasted.json
    assert_error 2 "pasted.json:1: this is not JSON"
    edit base/1.json '.footprint.rss.mean_bytes = "much"'
    run memrecorder compare base saved.json
    assert_error 2 "base/1.json: rss.mean_bytes must be a number"
    echo '{"schema": "memrecorder.report/2"}' >newer.json
    run memrecorder compare newer.json saved.json
    assert_error 2 "report/2; use a newer"
    run memrecorder compare saved.json missing.json
    assert_error 2 "cannot open missing.json"
}

@test "in a seeded simulation, equal builds raise at most 5% of alarms, or 2% with early stopping" {
    run -0 "$BUILD/simulate-gates" 100
    assert_line --regexp '^\| 8% \| 10 \| .* \| (9[0-9]|100)% \| 100% \|$'
}
