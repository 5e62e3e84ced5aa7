#!/usr/bin/env bats
# A figure that was not measured for much of the run passes no budget and no gate.

load ../helpers
load ../recorder

# record_with_unreadable_child PARENT_SIZE CHILD_SIZE OPTION...
record_with_unreadable_child() {
    start_subject "${AS_NOBODY[@]}" actor "anon=$1" child exec actor undumpable "anon=$2" ready stay
    run "${AS_NOBODY[@]}" memrecorder --pid "$SUBJECT" --duration 200ms "${@:3}"
}

become_ordinary_user() {
    ((EUID != 0)) || use_nobody
}

@test "a small process that may not be read costs only its own share" {
    become_ordinary_user
    record_with_unreadable_child 64M 1M --max anon_swap.peak=1G --json report.json
    assert_success
    assert_warning report.json not_permitted
    assert_near report.json .footprint.anon_swap.p50_bytes '64 * MiB' 1%
    assert_json report.json '.footprint.anon_swap.coverage | . > 0.9 and . < 0.995' \
        '.footprint.rss.coverage == 1' '.processes[0].pss != null'
    assert_near report.json '[.categories[].rss.auc_byte_seconds] | add' \
        .footprint.rss.auc_byte_seconds 2%
}

@test "a large one makes a budget or a gate on the walks' figures exit 3" {
    become_ordinary_user
    record_with_unreadable_child 4M 32M --max anon_swap.peak=1G -o new.jsonl --json new.json
    assert_failure 3
    refute_output --partial 'Within budget'
    assert_json new.json '.budgets[0] | .value == null and .passed == false' \
        '.footprint.anon_swap.coverage < 0.5' '.categories.unknown.rss.peak_bytes > 32 * MiB'
    run -3 memrecorder report new.jsonl --max heap.peak=1G
    run -0 memrecorder report new.jsonl --max rss.peak=1G

    start_subject actor anon=36M ready stay
    memrecorder --pid "$SUBJECT" --duration 200ms --json base.json 2>/dev/null
    run -3 memrecorder compare base.json new.json
    refute_output --regexp 'anon_swap.*improved'
    assert_output --partial 'may not be examined'
}

@test "a tree that the limit on descriptors cannot hold is measured whole" {
    ulimit -n 64
    launch --cpu-budget 100% --interval 300ms -- actor fork=40 child anon=16M ready stay
    await_report '.most_processes == 42 and ([.processes[].pss | values] | length == 42)'
    await_report '.footprint.anon_swap.last_bytes > 16 * MiB'
    kill -KILL "$SUBJECT"
    await_exit 0
    assert_warning report.json descriptor_limit
    refute_warning report.json incomplete_tree
    refute_warning report.json walk_failed
    assert_json report.json '.footprint.anon_swap.coverage == 1'
}

@test "a category whose runtime is not recognised is null in a recording" {
    cat >run.jsonl <<'END'
{"schema":"memrecorder.recording/1","pid":42,"command":["app"],"launched":true,"detail":"auto","interval_us":1000000,"unix_seconds":0,"page_bytes":4096,"kernel":"6.12.0"}
{"type":"join","us":0,"slot":0,"pid":42,"name":"app"}
{"type":"light","us":0,"samples":[[0,0,102400]]}
{"type":"heavy","us":0,"rss":102400,"categories":{"unknown":98304,"libraries":4096}}
{"type":"heavy","us":10000,"categories":{"heap":null}}
{"type":"end","us":3000000,"outcome":"ok","exit_code":0,"cpu_us":1}
END
    run -3 memrecorder report run.jsonl --max heap.peak=1G --max code_cache.peak=0 --json r.json
    assert_json r.json '.categories.heap == {rss: null, pss: null, swap: null}' \
        '[.budgets[].passed] == [false, true]'
    refute_warning r.json gaps
}

@test "a spike that only the high-water mark shows leaves a budget on the walks' peak undecided" {
    cat >run.jsonl <<'END'
{"schema":"memrecorder.recording/1","pid":42,"command":["app"],"launched":true,"detail":"auto","interval_us":1000000,"unix_seconds":0,"page_bytes":4096,"kernel":"6.12.0"}
{"type":"join","us":0,"slot":0,"pid":42,"name":"app"}
{"type":"light","us":0,"samples":[[0,0,10240]]}
{"type":"heavy","us":0,"rss":10240,"anon_swap":8192,"categories":{"heap":8192,"libraries":2048}}
{"type":"peak","us":10000,"slot":0,"rss":112640}
{"type":"end","us":3000000,"outcome":"ok","exit_code":0,"cpu_us":1}
END
    run -3 memrecorder report run.jsonl --max anon_swap.peak=107M --json r.json
    assert_warning r.json budget_undecided
    assert_json r.json '.missed_peak_bytes == 100 * MiB'
    run -0 memrecorder report run.jsonl --max anon_swap.peak=108M --max heap.mean=8M
    run -1 memrecorder report run.jsonl --max heap.peak=7M
}

@test "a report without its duration is refused" {
    memrecorder --json report.json -- actor sleep=100 2>/dev/null
    jq '.duration_seconds = null' report.json >null.json
    run memrecorder report null.json --format markdown
    assert_error 2 'duration_seconds must be a number'
}
