#!/usr/bin/env bats
# scripts/disclaim-study: its arithmetic on made-up runs, and the shortest real study.
# shellcheck disable=SC2016 # the $ are jq's

load ../helpers

STUDY=$ROOT/scripts/disclaim-study
PARTS=$ROOT/scripts/study
export BUILD STUDY_RUNS=2 STUDY_WARMUP=1 STUDY_SECONDS=1 STUDY_PERIODS=250ms
export STUDY_CONNECTIONS=1 STUDY_AFTER=100ms STUDY_FLAGS='--cpu-budget 100%'

# write_run BLOCK SETTING RSS-MIB REQUESTS
write_run() {
    mkdir -p "runs/$1"
    gojq -n --arg setting "$2" --argjson rss "$(($3 << 20))" --argjson requests "$4" '{$setting,
        load: {$requests, seconds: 1, p99_seconds: 0.002},
        report: {phases: [{name: "load", footprint: {rss: {mean_bytes: 1}}},
            {name: "steady", footprint: {rss: {mean_bytes: $rss}}}]}}' >"runs/$1/$2.json"
}

@test "pairing runs removes drift from a change, and what was not measured stays blank" {
    need xmllint
    write_run 1 off 100 1000
    write_run 1 5s 60 970
    write_run 2 off 200 2000
    write_run 2 5s 160 1960
    write_run 10 off 300 3000
    write_run 10 5s 260 2950
    echo '{"runtime": "<a & b>", "settings": ["off", "5s"], "server_flags": "", "seconds": 1}' \
        >conditions.json
    jq -n --slurpfile conditions conditions.json -f "$PARTS/figures.jq" runs/*/*.json >study.json

    # 4.303 standard errors: 100 / sqrt(3) for the level, and 10 / sqrt(3) of 2,000 for the change.
    run jq -r -f "$PARTS/table.jq" study.json
    assert_line '| off | 200.0 ± 248.4 | – | 2000 ± 2484 | 2.00 ± 0.00 |'
    assert_line --partial '| every 5s | -20.0% (-20.0% to -20.0%) | – | -2.0% (-3.2% to -0.8%) |'

    jq -r -f "$PARTS/chart.jq" study.json >study.svg
    xmllint --noout study.svg
    assert_equal "$(grep -c '<title>every 5s: -20, -2<' study.svg)" 1
    run -1 grep -E 'anon_swap|null|nan' study.svg
}

# bats test_tags=swap
@test "a study of Node resumes, pages out, and refuses other conditions" {
    need_root
    need node wrk curl
    need_swap
    # A study is killed as it begins, and given its second block, so that it has one left to run.
    background "$STUDY" node 'a folder' 2>killed.log
    wait_until grep -q 'block 1 of 2' killed.log
    end_session "$STARTED"
    (cd 'a folder' && write_run 2 off 100 1000 && write_run 2 250ms 60 970)
    run -0 "$STUDY" node 'a folder'
    assert_line --partial 'block 1 of 2'
    refute_line --partial 'block 2 of 2'

    cp 'a folder'/runs/1/* 'a folder/runs/2'
    run -0 "$STUDY" node 'a folder'
    assert_line --regexp '^\| every 250ms \| [-+]?[0-9.]+% '
    assert_json 'a folder/study.json' '.runs == 2' '.settings[0].paged_out_mib == null' \
        'all(.settings[]; .requests_per_second.mean > 0 and .p99_ms.mean > 0)' \
        '.settings[1] | .paged_out_mib.mean > 0 and .out_mib.mean > 0 and .free_mib != null'

    STUDY_SECONDS=2 run -2 "$STUDY" node 'a folder'
    assert_output --partial 'other conditions'
}

# bats test_tags=alone
@test "without swap a study asks for it, and turns its own swap file off after a failure" {
    need_root
    need node wrk curl
    need_no_swap
    lock_swap --exclusive
    local allowed=${MEMRECORDER_TEST_SWAP-}
    MEMRECORDER_TEST_SWAP='' run -3 "$STUDY" node folder
    assert_output --partial 'needs swap'

    [[ $allowed == 1 ]] || skip "needs MEMRECORDER_TEST_SWAP=1"
    STUDY_SERVER_FLAGS=--no-such-flag run -3 "$STUDY" node folder
    assert_output --partial 'bad option: --no-such-flag'
    run ! has_swap
    assert [ ! -e folder/swap ]
}

@test "wrong settings are named before anything is made" {
    local setting
    for setting in STUDY_RUNS=1 STUDY_SECONDS=5s 'STUDY_PERIODS=1s 1s' STUDY_PERIODS=../x; do
        run -2 env "$setting" "$STUDY" node folder
        assert_output --partial "${setting%=*}"
    done
    assert [ ! -e folder ]
}
