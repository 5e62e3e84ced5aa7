#!/usr/bin/env bats
# --max, and the figures of phases.

load ../helpers

# 100 MiB for a second, then 20 MiB for two. All but 4 MiB of it is heap.
write_recording() {
    cat >run.jsonl <<'END'
{"schema":"memrecorder.recording/1","pid":42,"command":["app"],"launched":true,"detail":"auto","interval_us":1000000,"unix_seconds":0,"page_bytes":4096,"kernel":"6.12.0"}
{"type":"join","us":0,"slot":0,"pid":42,"name":"app"}
{"type":"light","us":0,"samples":[[0,0,102400]]}
{"type":"heavy","us":0,"rss":102400,"categories":{"heap":[98304,0,0],"libraries":[4096,0,0]}}
{"type":"light","us":1000000,"samples":[0,[0,0,-81920]]}
{"type":"heavy","us":1000000,"rss":20480,"categories":{"heap":[16384,0,0]}}
{"type":"ready","us":1000000}
{"type":"phase","us":1000000,"name":"a=b: c.d"}
{"type":"score","us":3000000,"value":18234.5}
{"type":"end","us":3000000,"outcome":"ok","exit_code":0,"cpu_us":1}
END
}

@test "a report has the phases, the first response and the score" {
    write_recording
    run -0 memrecorder report run.jsonl --json r.json
    assert_line --regexp '^startup +1 s +100\.0 MiB +100\.0 MiB'
    assert_line --regexp '^a=b: c\.d +2 s +20\.0 MiB +20\.0 MiB'
    assert_line --regexp '^First response 1 s.*20\.0 MiB.*18234\.5$'
    assert_json r.json '[.phases[] | [.start_seconds, .duration_seconds]] == [[0, 1], [1, 2]]' \
        '[.phases[].categories.heap.rss.peak_bytes] == [96 * MiB, 16 * MiB]' \
        '.first_response.categories.heap.rss_bytes == 16 * MiB' '.score == 18234.5' \
        '.recorder.kernel == "6.12.0" and .recorder.page_size == 4096'
}

@test "a figure passes up to its limit, and not a byte further" {
    write_recording
    run -0 memrecorder report run.jsonl --json r.json --max rss.peak=100M --max RSS.AUC=140mb \
        --max 'a=b: c.d:heap.mean=16M' --max code-cache.peak=0 --max rss.growth=1K/s
    assert_json r.json '.outcome == "ok"' '[.budgets[].passed] == [true, true, true, true, true]'
    run -1 memrecorder report run.jsonl --json r.json --max rss.peak=104857599 --max rss.last=20M
    assert_line --partial 'Over budget: rss.peak is 100.0 MiB, 1 B above'
    assert_json r.json '.outcome == "over_budget"' '.budgets[1].passed' \
        '.budgets[0] == {name: "rss.peak", limit: (100 * MiB - 1), value: (100 * MiB), passed: false}'
}

@test "what was not measured passes no budget" {
    write_recording
    run -3 memrecorder report run.jsonl --json r.json --max pss.peak=1G --max lood:rss.peak=1G
    assert_line --partial 'pss.peak was not measured'
    assert_json r.json '[.budgets[] | .value, .passed] == [null, false, null, false]'
    assert_warning r.json no_such_phase
    run -3 memrecorder --detail light --max heap.peak=1G -- actor sleep=50
}

@test "a recording that failed or was cut off passes no budget" {
    write_recording
    sed '$d' run.jsonl >cut.jsonl
    run -1 memrecorder report cut.jsonl --max rss.peak=1G
    assert_line --partial 'the run was cut off'
    sed 's/"ok","exit_code":0/"command_failed","exit_code":7/' run.jsonl >failed.jsonl
    run -1 memrecorder report failed.jsonl --max rss.peak=1G --json r.json
    assert_json r.json '.outcome == "command_failed"' '.budgets[0].passed == false'
}

@test "a live run is judged, and other failures win over a budget's" {
    run -0 memrecorder --max rss.peak=1G -- actor anon=32M sleep=50
    run -1 memrecorder --max rss.peak=16M --json r.json -- actor anon=32M sleep=50
    assert_json r.json '.outcome == "over_budget"' '.target.exit_code == 0'
    run -7 memrecorder --max rss.peak=1 --json r.json -- actor sleep=50 exit=7
    assert_json r.json '.outcome == "command_failed"'
    run -3 memrecorder --max rss.peak=1 --json /dev/full -- actor sleep=50
}

@test "a bad budget is refused before the program starts" {
    local case
    for case in 'rss.peak|has no limit' 'rss=1M|must end in' 'rs.peak=1M|neither a metric' \
        'rss.peak=|not a size' 'rss.peak=-1|not a size' 'rss.peak=1M/s|not a size' \
        'rss.peak=99999999999999G|too large' ':rss.peak=1M|phase' 'score=5|higher score'; do
        run memrecorder --max "${case%|*}" -- touch started
        assert_error 2 "${case#*|}"
    done
    [[ ! -e started ]]
}
