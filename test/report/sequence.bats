#!/usr/bin/env bats
# compare with three or more results, bench --max-runs, and bench --bisect.
# shellcheck disable=SC2016 # the $ are jq's

load ../helpers

# steps KIB...: the recordings 01.jsonl and on, with a heap of each size. "fail" is a run that failed.
steps() {
    local number=0 kib outcome
    for kib; do
        outcome=ok
        [[ $kib != fail ]] || kib=1 outcome=command_failed
        number=$((number + 1))
        cat >"$(printf %02d $number).jsonl" <<END
{"schema":"memrecorder.recording/1","pid":9,"command":["app"],"launched":true,"detail":"full","interval_us":500000,"unix_seconds":0,"page_bytes":4096,"kernel":"6"}
{"type":"join","us":0,"slot":0,"pid":9,"name":"app"}
{"type":"light","us":0,"samples":[[0,0,$kib]]}
{"type":"heavy","us":0,"rss":$kib,"pss":$kib,"uss":$kib,"swap":0,"anon_swap":$kib,"categories":{"heap":$kib}}
{"type":"heavy","us":1000000}
{"type":"end","us":1000000,"outcome":"$outcome","cpu_us":1}
END
    done
}

CHANGES='.sequence.metrics[0].changes'

@test "thirty steps of 1% fail on their total, and the first of them is named" {
    # shellcheck disable=SC2046
    steps $(gojq -n 'range(35) | 100000 * pow(1.01; [. - 4, 0] | max) | round')
    run -0 memrecorder compare 34.jsonl 35.jsonl
    run -1 memrecorder compare [0-9][0-9].jsonl --json result.json
    assert_output --regexp 'began at step 6, 06.jsonl, and went on until step 35'
    assert_json result.json '.verdict == "regressed" and .base.name == "01.jsonl" and .new.name == "35.jsonl"' \
        '.sequence | (.steps | length) == 35 and .metrics[0].values[34] == 134785 * KiB' \
        "$CHANGES | map([.first_step, .last_step, .began_at]) == [[6, 35, \"06.jsonl\"]]"
    assert_near result.json "${CHANGES}[0].change" 0.348 3%
}

@test "each of several small changes is named, and one that was undone does not fail" {
    steps 100000 100000 103000 103000 103000 106500 106500 106500
    run -1 memrecorder compare [0-9][0-9].jsonl --json result.json
    assert_json result.json "$CHANGES | map([.first_step, .last_step, .difference / KiB]) == [[3, 3, 3000], [6, 6, 3500]]"

    steps 100000 100000 150000 150000 100000 100000 100000 100000
    run -0 memrecorder compare [0-9][0-9].jsonl --json result.json
    assert_json result.json "$CHANGES | map([.first_step, .difference / KiB]) == [[3, 50000], [5, -50000]]"
}

@test "a step that failed is a gap, and one that cannot be read is an error" {
    steps 100000 100000 fail 120000 120000
    run -1 memrecorder compare [0-9][0-9].jsonl --json result.json
    assert_warning result.json failed_step
    assert_json result.json '.sequence.metrics[0].values[2] == null' "$CHANGES | map(.first_step) == [4]"
    run memrecorder compare 01.jsonl missing.jsonl 05.jsonl
    assert_error 2 'cannot open missing.jsonl'
    # shellcheck disable=SC2046
    run memrecorder compare $(yes 01.jsonl | head -n 1001)
    assert_error 2 'the limit is 1000'
}

@test "every format names the step, as plain text" {
    need xmllint cmark-gfm
    steps 100000 100000 120000 120000
    local name='<b>&*x*.jsonl' format
    mv 03.jsonl "$name"
    for format in md xml svg html; do
        run -1 memrecorder compare 01.jsonl 02.jsonl "$name" 04.jsonl -o "out.$format"
    done
    cmark-gfm -e table out.md >markdown.html
    xmllint --noout out.svg out.xml
    for format in out.xml out.svg; do
        xmllint --xpath 'string(/)' "$format" | grep -qF "$name"
    done
    for format in out.html markdown.html; do
        xmllint --html --xpath 'string(//body)' "$format" 2>/dev/null | grep -qF "began at step 3, $name"
    done
    assert_equal "$(xmllint --xpath 'count((//*[local-name()="g"])[1]/*[local-name()="circle"])' out.svg)" 4
}

# These runs end by themselves, and their peak is known to the page.
PEAK=(--metric rss.peak --threshold 16M)

@test "--max-runs stops once the verdict is settled, and compare gives the same from the files" {
    run -1 memrecorder bench --max-runs 30 "${PEAK[@]}" --json result.json --save-base base.json \
        --save-new new.json 'actor plain=64M' 'actor plain=160M'
    assert_line --partial 'Run 3 of at most 30, new'
    assert_json result.json '.new.run_count | IN(3, 5, 8)'
    assert_json new.json '.complete and .max_runs == 30'
    run -1 memrecorder compare "${PEAK[@]}" base.json new.json --json again.json
    assert_equal "$(json again.json .metrics)" "$(json result.json .metrics)"

    run -0 memrecorder bench --runs 4 --max-runs 30 "${PEAK[@]}" --json result.json 'actor plain=64M' 'actor plain=64M'
    assert_json result.json '.verdict == "unchanged" and (.new.run_count | IN(5, 8))'
}

@test "--max-runs ends at its limit if the noise stays too great" {
    local swings='if rm toggle; then exec actor plain=64M; fi; touch toggle; exec actor plain=160M'
    run -0 memrecorder bench --max-runs 4 "${PEAK[@]}" --json result.json 'actor plain=112M' "$swings"
    assert_json result.json '.verdict == "inconclusive" and .new.run_count == 4'
    run memrecorder bench --max-runs 4 true
    assert_error 2 '--max-runs needs two commands'
    run memrecorder bench --max-runs 4 --runs 5 true true
    assert_error 2 'more than --max-runs'
}

commit() {
    echo "$2" >build
    git add build
    git -c user.name=test -c user.email=test@example.com commit -q --allow-empty -m "$1"
}

@test "git bisect finds the commit that grew, past builds that fail or crash" {
    need git
    export HOME=$SCRATCH GIT_CONFIG_NOSYSTEM=1
    git init -q .
    commit first 'echo "exec actor plain=64M" >app'
    commit broken 'exit 1'
    commit crashes 'echo "kill -SEGV \$\$" >app'
    commit broken 'exit 1'
    commit repaired 'echo "exec actor plain=64M" >app'
    commit grows 'echo "exec actor plain=160M" >app'
    commit last 'echo "exec actor plain=160M" >app'
    git bisect start HEAD HEAD~6
    run -0 git bisect run memrecorder bench --bisect --setup 'sh build' --max-runs 12 "${PEAK[@]}" \
        'actor plain=64M' 'sh app'
    assert_equal "$(git log -1 --format=%s refs/bisect/bad)" grows
    run -0 git bisect log
    assert_line --regexp '^# skip: .* (broken|crashes)$'
}

@test "--bisect skips what cannot be judged, and ends the search if the base or an option is wrong" {
    run -125 memrecorder bench --bisect true 'kill -SEGV $$'
    run -125 memrecorder bench --bisect true ./missing
    run -125 memrecorder bench --bisect --runs 2 --ignore-failure --fail-inconclusive true false
    run -128 memrecorder bench --bisect false true
    run -128 memrecorder bench --bisect --runs 2 --max rss.peak=32M 'actor plain=64M' true
    run -128 memrecorder bench --no-such-option --bisect true true
    run -128 memrecorder bench --bisect true
    run -1 memrecorder bench --bisect --runs 1 --max rss.peak=32M 'actor plain=64M'
    run -0 memrecorder bench --bisect --runs 1 --max rss.peak=1G 'actor plain=64M'
}
