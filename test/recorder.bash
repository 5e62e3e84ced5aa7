# For tests that act while a recording runs. They follow it by replaying its file, so they wait
# for what the recorder has seen and not for a time. Load helpers first. After use_nobody, the
# recorder runs as that user. `attach` starts it through the array RECORDER_PREFIX, if that is set.

# attach OPTION...: records $SUBJECT into run.jsonl, report.json and summary.txt, ten times a
# second unless an option says otherwise. Returns once there is a sample; the pid is in $RECORDER.
attach() {
    background "${AS_NOBODY[@]}" "${RECORDER_PREFIX[@]}" memrecorder --pid "$SUBJECT" \
        --interval 100ms -o run.jsonl --json report.json "$@" 2>summary.txt
    RECORDER=$STARTED
    await_report '.footprint.rss != null'
}

# launch OPTION... -- COMMAND...: the same for a command that prints "ready PID". That pid is then
# in $SUBJECT, and the summary goes to $FACTS.
launch() {
    start_subject "${AS_NOBODY[@]}" memrecorder --interval 100ms \
        -o run.jsonl --json report.json "$@"
    RECORDER=$SUBJECT
    follow ready
}

# replay_shows FILTER: is it true of the recording so far? That report is left in so-far.json.
replay_shows() {
    memrecorder report run.jsonl --format json >so-far.json 2>/dev/null &&
        [[ $(json so-far.json "$1") == true ]]
}

seen_or_ended() {
    if replay_shows "$1"; then
        seen=true
    else
        has_ended "$RECORDER"
    fi
}

# What was true once may not be at the next replay. A recorder that ended may have written more.
await_report() {
    local seen=false
    wait_until seen_or_ended "$1" || :
    "$seen" || replay_shows "$1" ||
        fail "the recording never showed $1: $(cat so-far.json summary.txt)"
}

# await_seconds N: until the recording is that much longer than it is now.
await_seconds() {
    await_report '.duration_seconds >= 0'
    await_report ".duration_seconds >= $(json so-far.json ".duration_seconds + $1")"
}

# await_exit STATUS: the recorder ends by itself, with that status.
await_exit() {
    local status=0
    wait_until has_ended "$RECORDER"
    wait "$RECORDER" || status=$?
    ((status == $1)) || fail "the recorder exited $status, not $1: $(cat summary.txt "$FACTS")"
}

# Ends an attached recording as Ctrl-C does.
interrupt() {
    kill -INT "$RECORDER"
    await_exit 0
}

# record_until FILTER [OPTION...]: attaches, and ends the recording once that is true of it.
record_until() {
    rm -f run.jsonl report.json
    attach "${@:2}"
    await_report "$1"
    interrupt
}

# record_walks COUNT [OPTION...]: the same, until it has walked the subject's pages that many times.
record_walks() {
    record_until ".recorder.heavy_samples >= $1" --detail full --interval 20ms --cpu-budget 100% "${@:2}"
}
