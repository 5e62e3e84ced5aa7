#!/usr/bin/env bats
# --ready, --load and --score. The probes wait for files, so no test depends on timing.

load ../helpers
load ../recorder

# A server that holds 32 MiB, says so in the file "up", and takes 64 MiB more at SIGUSR1.
SERVER=(sh -c 'exec actor anon=32M ready wait anon=64M ready=grown stay >up')
IS_UP='grep -s ^ready up'

# until_file PATTERN FILE: prints a shell command that waits for the pattern to be in the file.
until_file() {
    echo "until grep -qs '$1' $2; do sleep 0.02; done"
}

@test "a server is measured at its first response and under load, and then ended" {
    # With this interval, only the scenario's own heavy samples follow the first.
    run memrecorder --json report.json --interval 1h --ready "$IS_UP" \
        --load "kill -USR1 \$(sed -n 's/^ready //p' up); $(until_file grown up)
            printf 'Requests/sec: 7\r\nRequests/sec:\t18,234.5'" \
        --score 'Requests/sec:\s+([\d,.]+)' -- "${SERVER[@]}"
    assert_success
    assert_json report.json '.outcome == "ok" and .target.signal == 15' '.score == 18234.5' \
        '[.phases[].name] == ["startup", "load"]' \
        '.phases[1].start_seconds == .first_response.seconds'
    assert_near report.json '.first_response.rss_bytes' '34 * MiB' '4 * MiB'
    assert_near report.json '[.first_response.categories[].rss_bytes] | add' '34 * MiB' '4 * MiB'
    assert_near report.json '.phases[1].footprint.anon_swap.last_bytes' '97 * MiB' '4 * MiB'
}

@test "the probe, the load and their orphans are not the target, and end with the run" {
    local orphan='actor name=stray anon=80M child=orphan ready stay'
    run memrecorder --json report.json --interval 20ms \
        --ready "$IS_UP && { setsid $orphan >probe & $(until_file ready probe); }" \
        --load "trap '' TERM; $orphan >load; $(until_file ready load); memrecorder mark seen" \
        -- "${SERVER[@]}"
    assert_success
    assert_json report.json '.footprint.rss.peak_bytes < 64 * MiB' '.processes | length == 1'
    has_ended "$(sed -n 's/^ready //p' probe)"
    has_ended "$(sed -n 's/^ready //p' load)"
}

@test "a target that is the recorder's ancestor does not count the load, and is left running" {
    # The mark makes the recorder take a sample while the load holds its memory.
    export LOAD
    LOAD="actor anon=80M ready stay >load & $(until_file ready load); memrecorder mark seen"
    cat >outer.sh <<'END'
memrecorder --pid $$ --json report.json --interval 20ms --load "$LOAD"
echo "alive after $?"
END
    run sh outer.sh
    assert_line "alive after 0"
    assert_json report.json '.footprint.rss.peak_bytes < 40 * MiB' '[.phases[].name] == ["load", "seen"]'
}

@test "a server that puts itself in the background is followed" {
    run memrecorder --json report.json --ready "$IS_UP" --load true \
        -- sh -c 'exec actor child=orphan anon=32M ready stay >up'
    assert_success
    assert_json report.json '.first_response.rss_bytes > 32 * MiB'
    has_ended "$(sed -n 's/^ready //p' up)"
}

@test "a server that never gets ready is an error that shows the probe's output" {
    local limit
    for limit in --ready-timeout --duration; do
        run memrecorder --json report.json "$limit" 2s --load 'touch loaded' \
            --ready 'printf "refused\033[2J\n" >&2; exec actor ready stay >probe' -- actor stay
        assert_error 3 "never got ready: $limit ran out"
        assert_line '  | refused\x1b[2J'
        assert_json report.json '.outcome == "error" and .first_response == null'
        has_ended "$(sed -n 's/^ready //p' probe)"
    done
    assert [ ! -e loaded ]
}

@test "a server that exits first is an error, and its own status wins" {
    run memrecorder --ready false -- true
    assert_error 3 "never got ready: it exited"
    run memrecorder --json report.json --load 'echo under way; echo go >go; exec actor stay' \
        -- sh -c "$(until_file go go); exit 7"
    assert_error 7 "exited before the load had ended"
    assert_line "  | under way"
    assert_json report.json '.outcome == "command_failed"'
}

@test "a load that fails is an error that shows the end of its output" {
    run memrecorder --json report.json --load 'seq 300000; echo broke >&2; exit 9' -- actor stay
    assert_error 3 "load failed with status 9"
    assert_line "  | 300000"
    assert_line "  | broke"
    assert [ "${#output}" -lt 20000 ]
    assert_json report.json '.outcome == "error"'
}

@test "a score that is missing or no number is an error" {
    run memrecorder --load 'echo 12 ops' --score '([0-9]+) req' -- actor stay
    assert_error 3 "no line of the load's output matches"
    assert_line "  | 12 ops"
    local text
    for text in 12k 1,5 0,125 ,125 1234,567 1.234,567 nan; do
        run memrecorder --load "echo $text req" --score '(.*) req' -- actor stay
        assert_error 3 "'$text', which is not a number"
    done
}

@test "the duration may cut a load short, and a signal may not" {
    run memrecorder --json report.json --duration 300ms --load 'actor stay' -- actor stay
    assert_success
    assert_json report.json '.outcome == "ok"'

    start_subject actor ready stay
    attach --load 'exec actor ready stay >load'
    wait_until grep -qs ready load
    kill -INT "$RECORDER"
    await_exit 3
    assert_json report.json '.outcome == "error"'
    has_ended "$(sed -n 's/^ready //p' load)"
    is_running "$SUBJECT"
}

@test "the load ends when the recorder is killed" {
    start_subject actor ready stay
    attach --load 'exec actor ready stay >load'
    wait_until grep -qs ready load
    kill -KILL "$RECORDER"
    wait_until has_ended "$(sed -n 's/^ready //p' load)"
}

@test "a scenario that makes no sense is refused before anything runs" {
    run memrecorder --score '(1)' -- touch ran
    assert_error 2 "output of --load"
    run memrecorder --load true --score '[0-9]+' -- touch ran
    assert_error 2 "has no group"
    run memrecorder --load true --score '([0-9]+' -- touch ran
    assert_error 2 "not a regular expression"
    run memrecorder --load true --load true -- touch ran
    assert_error 2 "only once"
    run memrecorder --ready-timeout 1s -- touch ran
    assert_error 2 "wait for --ready"
    assert [ ! -e ran ]
}
