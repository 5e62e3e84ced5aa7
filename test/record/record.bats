#!/usr/bin/env bats
# Attaching and launching: what is recorded, for how long, and where the results go.

# bats file_tags=slow

load ../helpers
load ../recorder

@test "attaching for a duration gives a full report and leaves the target running" {
    start_subject actor anon=8M ready stay
    run -0 memrecorder --pid "$SUBJECT" --interval 100ms --duration 500ms --json report.json
    is_running "$SUBJECT"
    assert_json report.json '.schema == "memrecorder.report/1"' \
        ".target == .target + {pid: $SUBJECT, runtime: \"native\", exit_code: null, signal: null}" \
        '.target.command == ["actor", "anon=8M", "ready", "stay"]' \
        '.outcome == "ok" and .complete and .duration_seconds >= 0.499' \
        '["anon_swap", "huge_pages", "hugetlb", "lazy_free", "pss", "rss", "swap",
            "unmapped_shmem", "uss"] - (.footprint | keys) == []' \
        '.categories | length > 0 and all(keys == ["pss", "rss", "swap"])' \
        "[.processes[] | [.pid, .name]] == [[$SUBJECT, \"actor\"]]" \
        '.recorder | .light_samples > 0 and .heavy_samples > 0 and .cpu_seconds > 0'
}

@test "every metric and category has all its figures, and bytes are integers" {
    start_subject actor anon=8M ready stay
    record_until '.duration_seconds > 0.2 and .categories != null'
    assert_json report.json '[.footprint[], .categories[][], .processes[].rss] | all(
        ([.mean_bytes, .peak_bytes, .p50_bytes, .p95_bytes, .first_bytes, .last_bytes]
            | all(type == "number" and . == floor and . >= 0)) and
        ([.auc_byte_seconds, .growth_bytes_per_second] | all(type == "number")) and
        .p50_bytes <= .p95_bytes and .p95_bytes <= .peak_bytes and .mean_bytes <= .peak_bytes)'
}

@test "'record' may be spelled out" {
    run -0 memrecorder record --json report.json -- actor sleep=50
    assert_json report.json '.target.exit_code == 0 and .outcome == "ok"'
}

@test "an attached recording ends when the target does" {
    start_subject actor anon=16M ready wait
    attach
    advance
    await_exit 0
    assert_json report.json '.complete and .footprint.rss.peak_bytes > 16 * MiB'
}

@test "the command keeps its standard streams, and the summary goes to standard error" {
    echo in | memrecorder -- sh -c 'cat; echo its-own-error >&2' >out 2>err
    assert_equal "$(cat out)" in
    assert_equal "$(head -n 1 err)" its-own-error
    grep -q 'pid [0-9]' err
}

@test "with --json - standard output has the JSON alone" {
    memrecorder --json - -- echo from-the-command >out 2>err
    assert_equal "$(json out .schema)" memrecorder.report/1
    grep -qx from-the-command err
}

@test "the command gets its arguments as they are, and none of our descriptors or signal state" {
    local command=(sh -c 'printf "[%s]" "$@"; ls /proc/self/fd' - --pid '' 'a b')
    local signals=(grep -E '^Sig(Blk|Ign)' /proc/self/status)
    assert_equal "$(memrecorder -o run.jsonl --json report.json -- "${command[@]}")" \
        "$("${command[@]}")"
    assert_equal "$(memrecorder -- "${signals[@]}")" "$("${signals[@]}")"
}

@test "--duration ends a launched command, and the run is a success" {
    launch --duration 1s -- actor ready stay
    await_exit 0
    has_ended "$SUBJECT"
    assert_json report.json '.outcome == "ok" and .complete and .duration_seconds >= 0.999'
}

@test "--duration kills a command that ignores TERM, and its children" {
    launch --duration 1s --kill-after 100ms -- env --ignore-signal=TERM actor child ready stay
    await_exit 0
    has_ended "$SUBJECT"
    assert_json report.json '.outcome == "ok" and .complete'
}

@test "--name finds a process by a pattern in its command line, and not ourselves" {
    start_subject actor "ready=tag-$$-x" ready stay
    # The pattern matches the recorder's command line too, and its parent's.
    run -0 sh -c "memrecorder --name '(tag-$$-x|none-$$)' --duration 100ms --json report.json; exit"
    assert_json report.json ".target.pid == $SUBJECT"
    run -0 memrecorder snapshot --name "tag-$$-x" --json snapshot.json
    assert_json snapshot.json ".target.pid == $SUBJECT"
}

@test "--name with several matches lists them" {
    start_subject actor "ready=tag-$$-a" ready stay
    local first=$SUBJECT
    start_subject actor "ready=tag-$$-b" ready stay
    run memrecorder --name "tag-$$-[ab]" --duration 100ms
    assert_failure
    assert_line --regexp "\b$first\b.*tag-$$-a"
    assert_line --regexp "\b$SUBJECT\b.*tag-$$-b"
}

@test "no such process is status 3, and an earlier result is left as it was" {
    echo earlier | tee report.json >run.jsonl
    run memrecorder --name "nothing-$$-has-this" --json report.json -o run.jsonl
    assert_error 3 "nothing-$$-has-this"
    # One more than the kernel's highest pid.
    run memrecorder --pid 4194304 --json report.json -o run.jsonl
    assert_error 3 4194304
    run memrecorder snapshot --pid 4194304 --json report.json
    assert_error 3 4194304
    assert_equal "$(cat report.json run.jsonl)" $'earlier\nearlier'
}

@test "-o with the extension of a report's format is refused before the program starts" {
    run memrecorder -o run.html -- touch ran
    assert_error 2 "not html: .*'memrecorder report run.jsonl -o run.html'"
    [[ ! -e ran && ! -e run.html ]]
}
