#!/usr/bin/env bats
# memrecorder mark: which recording it finds, and who may use it.

load ../helpers
load ../recorder

@test "a phase begins with a sample of its own, whatever the CPU budget" {
    # The child's memory keeps changing, so walks are due and the budget runs out.
    start_subject sh -c 'actor churn=1M & exec actor ready wait anon=64M ready=grown stay'
    attach --cpu-budget 0.0001%
    await_report 'any(.warnings[]; .code == "cpu_budget")'
    advance
    await grown
    memrecorder mark --pid "$SUBJECT" "grown up"
    interrupt
    assert_json report.json '[.phases[].name] == ["startup", "grown up"]' \
        '.phases[1].footprint.anon_swap.first_bytes >= 64 * MiB'
}

@test "mark finds the recording that it runs under, and does not count there" {
    start_subject actor ready stay
    attach
    # shellcheck disable=SC2016 # the inner shell expands it
    run memrecorder --json inner.json -- sh -c 'memrecorder mark a; grep VmRSS /proc/$$/status >rss; :'
    assert_success
    assert_json inner.json '[.phases[].name] == ["startup", "a"]'
    # The sample has only the shell. With mark in it, it would be more than twice as large.
    assert_json inner.json ".phases[1].footprint.rss.first_bytes < 1.5 * $(tr -dc 0-9 <rss) * KiB"
    interrupt
    assert_json report.json '.phases | length == 0'
}

@test "a descendant of the target, or the recorder, names the recording too" {
    launch -- actor child ready stay
    memrecorder mark --pid "$SUBJECT" child
    memrecorder mark --pid "$RECORDER" recorder
    kill -TERM "$RECORDER"
    await_exit 143
    assert_json report.json '[.phases[].name] == ["startup", "child", "recorder"]'
}

choose_among_recordings() {
    local targets=() recorders=() status=0 i
    memrecorder mark early 2>none.txt || status=$?
    ((status == 3))
    for i in 0 1; do
        actor stay &
        targets+=($!)
        memrecorder --pid $! --json "$i.json" 2>/dev/null &
        recorders+=($!)
        wait_until memrecorder mark --pid "${targets[i]}" first 2>/dev/null
        memrecorder mark only 2>several.txt || status=$?
    done
    ((status == 2))
    grep -w "${targets[0]}" several.txt | grep -qw "${targets[1]}"
    kill -TERM "${recorders[@]}"
    wait "${recorders[@]}"
}

@test "with no pid, mark takes the only recording, and lists several" {
    need_namespaces
    in_namespaces choose_among_recordings
    grep -q "no recording" none.txt
    assert_json 0.json '[.phases[].name] == ["startup", "first", "only"]'
    assert_json 1.json '[.phases[].name] == ["startup", "first"]'
}

@test "another user may not mark a recording" {
    start_subject actor ready stay
    attach
    use_nobody
    run "${AS_NOBODY[@]}" memrecorder mark --pid "$SUBJECT" theirs
    assert_error 3 "not permitted"
    interrupt
    assert_json report.json '.phases | length == 0'
}

@test "a recording's user and root may mark it" {
    use_nobody
    start_subject "${AS_NOBODY[@]}" actor ready stay
    attach
    "${AS_NOBODY[@]}" memrecorder mark --pid "$SUBJECT" own
    memrecorder mark --pid "$SUBJECT" root
    interrupt
    assert_json report.json '[.phases[].name] == ["startup", "own", "root"]'
}

@test "a mark past the limit of phases is refused" {
    run memrecorder --json report.json --detail light \
        --load 'while memrecorder mark again 2>refusal.txt; do :; done' -- actor stay
    assert_success
    grep -q "all the phases that it can hold" refusal.txt
    assert_json report.json '.phases | length == 254'
    refute_warning report.json too_many_phases
}

@test "a run that cannot listen for marks is recorded, with a warning" {
    run -0 refuse bind memrecorder --json report.json -- actor sleep=100
    assert_warning report.json marks_unavailable
    assert_json report.json '.outcome == "ok"'
}

@test "mark needs one name that fits, and a recording" {
    run memrecorder mark
    assert_error 2 "which phase"
    run memrecorder mark two words
    assert_error 2 "quote a name"
    run memrecorder mark "$(printf %064d 0)"
    assert_error 2 "1 to 63 bytes"
    start_subject actor ready stay
    run memrecorder mark --pid "$SUBJECT" steady
    assert_error 3 "no recording of process $SUBJECT"
}
