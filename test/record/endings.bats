#!/usr/bin/env bats
# How a recording ends when something goes wrong: the command, a signal, or the output.

load ../helpers
load ../recorder

@test "a command's failure is passed on, and the report is still written" {
    run -7 memrecorder --json report.json -- actor anon=8M sleep=100 exit=7
    assert_json report.json '.outcome == "command_failed" and .complete' \
        '.target.exit_code == 7 and .target.signal == null' '.footprint.rss.peak_bytes > 8 * MiB'
}

@test "a command that is killed gives 128 plus the signal" {
    run -137 memrecorder --json report.json -- actor sleep=50 kill=9
    assert_json report.json '.outcome == "command_failed"' \
        '.target.exit_code == null and .target.signal == 9'
}

@test "a command that is not found gives 127, and one that cannot run 126" {
    run -127 memrecorder --json report.json -- ./absent
    assert_error 127 'absent.*No such file'
    assert_json report.json '.outcome != "ok"' '.footprint.rss == null'
    touch plain
    run memrecorder -- ./plain
    assert_error 126 'plain.*Permission denied'
}

@test "INT or TERM ends an attached recording with its report, and the target lives on" {
    local signal
    start_subject actor anon=16M ready stay
    for signal in INT TERM; do
        rm -f run.jsonl report.json
        attach
        kill "-$signal" "$RECORDER"
        await_exit 0
        assert_json report.json '.complete and .outcome == "ok"' \
            '.footprint.rss.mean_bytes > 16 * MiB'
        grep -qi rss summary.txt
        is_running "$SUBJECT"
    done
}

@test "INT or TERM is passed on to a launched command, and the report is written" {
    local signal
    for signal in 2 15; do
        launch -- actor anon=16M ready stay
        kill "-$signal" "$RECORDER"
        await_exit $((128 + signal))
        assert_json report.json ".complete and .target.signal == $signal" \
            '.footprint.rss.peak_bytes > 16 * MiB'
    done
}

@test "a command that handles the signal decides the status" {
    launch -- sh -c 'trap "exit 5" TERM; echo ready $$; while sleep 0.05; do :; done'
    kill -TERM "$RECORDER"
    await_exit 5
}

@test "--kill-after gives a slow shutdown more than the usual 5 s" {
    launch --kill-after 1m -- sh -c 'trap "sleep 6; exit 5" TERM; echo ready $$; while :; do sleep 0.05; done'
    kill -TERM "$RECORDER"
    await_exit 5
}

@test "after KILL the recording replays, and says that it was cut off" {
    start_subject actor shared=32M ready stay
    attach
    await_report '.duration_seconds > 0.5 and .categories != null'
    kill -KILL "$RECORDER"
    await_exit 137
    is_running "$SUBJECT"
    run -0 memrecorder report run.jsonl --format json -o report.json
    assert_json report.json '.complete == false and .duration_seconds > 0.5' \
        '.categories.shared_memory.rss.mean_bytes == 32 * MiB'
    assert_warning report.json cut_off
}

# Copies the file before and after its next write. A busy machine may make us miss a write.
one_write_adds_little() {
    local before
    cp run.jsonl before.jsonl
    while cmp -s run.jsonl before.jsonl && is_running "$RECORDER"; do
        sleep 0.01
    done
    cp run.jsonl after.jsonl
    before=$(memrecorder report before.jsonl --format json | gojq .duration_seconds)
    memrecorder report after.jsonl --format json |
        gojq -e ".duration_seconds - $before | . > 0 and . < 1.1" >/dev/null
}

@test "a kill loses one interval at most" {
    start_subject actor ready stay
    attach --interval 1s
    # Each write ends a stretch that a kill would have lost.
    wait_until one_write_adds_little
}

@test "an output that cannot be created is refused before the command runs" {
    run memrecorder -o absent/run.jsonl -- touch ran
    assert_error 3 'absent/run.jsonl.*No such file'
    run memrecorder --json absent/report.json -- touch ran
    assert_error 3 'absent/report.json.*No such file'
    [[ ! -e ran ]]
}

@test "a result that cannot be written is status 3, unless the command failed" {
    run sh -c 'memrecorder --json - -- true >/dev/full'
    assert_error 3 'No space left'
    run sh -c 'memrecorder --json - -- actor exit=7 >/dev/full'
    assert_error 7 'No space left'
}

record_onto_a_small_disk() {
    mkdir disk
    mount -t tmpfs -o size=4k tmpfs disk
    actor ready stay >facts &
    wait_until grep -qs ^ready facts
    memrecorder --pid $! --interval 10ms -o disk/run.jsonl --json report.json || echo "status $?"
    is_running $!
    cp disk/run.jsonl .
}

@test "a full disk ends an attached recording with status 3, and nothing is lost" {
    need_namespaces
    run -0 in_namespaces record_onto_a_small_disk
    assert_line 'status 3'
    assert_line --regexp '^memrecorder: .*disk/run.jsonl.*No space left'
    assert_json report.json '.outcome == "error" and .footprint.rss.mean_bytes > 0'
    assert_warning report.json output_failed
    replay_shows '.complete == false and .footprint.rss.mean_bytes > 0'
}

@test "a closed pipe ends an attached recording with status 3, and the target lives on" {
    start_subject actor ready stay
    mkfifo pipe
    background head -n 1 pipe >first-line
    run memrecorder --pid "$SUBJECT" --interval 10ms -o pipe
    assert_error 3 'Broken pipe'
    is_running "$SUBJECT"
}

@test "a launched command runs to its end after the recording has failed" {
    mkfifo pipe
    background head -n 1 pipe >first-line
    local reader=$STARTED
    start_subject memrecorder --interval 10ms -o pipe --json report.json -- \
        actor ready wait sleep=300 anon=32M ready=finished
    RECORDER=$SUBJECT
    wait_until has_ended "$reader"
    advance "$(fact ready)"
    await_exit 3
    fact finished
    grep -q '^memrecorder: .*Broken pipe' "$FACTS"
    assert_json report.json '.target.exit_code == 0 and .outcome == "error"' \
        '.footprint.rss.peak_bytes > 32 * MiB'
}
