#!/usr/bin/env bats
# scripts/disclaim-study: its arithmetic on made-up runs, and the shortest real study.
# shellcheck disable=SC2016 # the $ are jq's

load ../helpers

STUDY=$ROOT/scripts/disclaim-study
PARTS=$ROOT/scripts/study
export BUILD STUDY_PAIRS=1 STUDY_WARMUP=1 STUDY_SECONDS=2 STUDY_IDLE=1
export STUDY_CONFIG='disclaim_every = 250ms'

# made_up_run BEFORE AFTER RECORDER: the second server's CPU seconds, where the first has 100 and
# then 200. Both grow by 10 MiB, and the second loses 30 MiB of anonymous memory and 14 of its files.
made_up_run() {
    gojq -n --argjson before "$1" --argjson after "$2" --argjson recorder "$3" '
        def load(first; second): [[first], second | {requests: 1000, cpu_seconds: ., p99_seconds: 0.002}];
        def ram(anonymous; cache): {rss: (anonymous + cache), anonymous: anonymous, page_cache: cache}
            | map_values(. * 1048576);
        {case: "node", before: load(100; [$before]), settling: load(200; [$after, 20]),
         after: load(200; [$after, $recorder]), half_load: load(1; [1]), full_collection: [0.05, 0.2],
         ram_before: [ram(80; 20), ram(80; 20)], ram_after: [ram(90; 20), ram(60; 6)]}'
}

need_study() {
    need_root
    need node curl cc fincore taskset
    (($(nproc) >= 2)) || skip "needs two CPUs"
}

@test "the cost includes the recorder, and neither drift nor a steady difference counts" {
    { made_up_run 100 200 2 && made_up_run 150 303 3 && made_up_run 50 102 1; } |
        jq -s -f "$PARTS/figures.jq" >study.json

    # The costs are 1, 2 and 3%, and 4.303 standard errors of those are 2.48%.
    run -0 jq -r -f "$PARTS/table.jq" study.json
    assert_line '| node | 44 of 110, 40% | +2.0% (-0.5 to +4.5) | +13.2% | 2.0 / 2.0 | 50 / 200 |  |  |'
}

# bats test_tags=alone
@test "a study of Node frees RAM, resumes, and refuses other conditions" {
    need_study
    need_page_out
    need_swap
    run -0 "$STUDY" 'a folder' node
    assert_line --partial 'node, pair 1 of 1'
    assert_json 'a folder/study.json' '.[0] | .pairs == 1 and .cost_percent.margin == null' \
        '.[0] | .freed.mib > 4 and .reported_mib > 4 and .recorder_percent > 0' \
        '.[0] | all(.p99_ms[], .full_collection_ms[], .first_request_ms[]; . > 0)'

    run -0 "$STUDY" 'a folder' node
    refute_line --partial 'pair 1 of 1'
    assert_line --regexp '^\| node \| [0-9]+ of [0-9]+, '
    STUDY_SECONDS=3 run -2 "$STUDY" 'a folder' node
    assert_output --partial 'other conditions'
}

# bats test_tags=alone
@test "without swap a study asks for it, and turns its own swap file off after a failure" {
    need_study
    need_no_swap
    lock_swap --exclusive
    local allowed=${MEMRECORDER_TEST_SWAP-}
    MEMRECORDER_TEST_SWAP='' run -3 "$STUDY" folder node
    assert_output --partial 'needs swap'

    [[ $allowed == 1 ]] || skip "needs MEMRECORDER_TEST_SWAP=1"
    STUDY_SERVER_FLAGS=--no-such-flag run -3 "$STUDY" folder node
    assert_output --partial 'bad option: --no-such-flag'
    run ! has_swap
    assert [ ! -e folder/swap ]
}

@test "wrong settings and cases are named before anything is made" {
    local setting
    for setting in STUDY_PAIRS=0 STUDY_SECONDS=5s; do
        run -2 env "$setting" "$STUDY" folder node
        assert_output --partial "${setting%=*}"
    done
    run -2 "$STUDY" folder node-cached
    assert_output --partial "'node-cached' is not"
    assert [ ! -e folder ]
}
