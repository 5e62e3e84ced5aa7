#!/usr/bin/env bats
# Following a tree of processes through fork, exec, exit and the reuse of a pid.

load ../helpers
load ../recorder

@test "forks share pages: pss and anon_swap count them once, and the RSS sum is labelled" {
    start_subject actor anon=100M fork=4 ready stay
    record_until '[.processes[].pss | values] | length == 5'
    assert_json report.json '.processes | length == 5'
    assert_near report.json .footprint.pss.peak_bytes '100 * MiB' 2%
    assert_near report.json .footprint.anon_swap.peak_bytes '100 * MiB' 2%
    assert_near report.json .footprint.uss.peak_bytes 0 '2 * MiB'
    assert_near report.json .footprint.rss.peak_bytes '504 * MiB' 1%
    grep -E '[Ss]hared pages' summary.txt
}

@test "--no-children records the process alone" {
    start_subject actor anon=50M fork=2 ready stay
    record_until '.categories != null' --no-children
    assert_json report.json "[.processes[].pid] == [$SUBJECT]"
    assert_near report.json .footprint.rss.peak_bytes '51 * MiB' '2 * MiB'
    assert_near report.json .footprint.anon_swap.peak_bytes '50 * MiB / 3' MiB
}

@test "a tree's peak is no sum of peaks that came at different times" {
    # The first child outlives its spike, so both marks are there to be added up.
    launch -- sh -c 'actor anon=64M free ready wait & actor wait anon=32M free ready=second wait'
    local second
    wait_until pgrep --session "$RECORDER" --full '^actor wait' >second.pid
    second=$(cat second.pid)
    await_seconds 0.3
    advance "$second"
    await second
    await_seconds 0.3
    advance "$second"
    advance
    await_exit 0
    assert_near report.json .footprint.rss.peak_bytes '67 * MiB' '5 * MiB'
}

@test "a wrapper that exits leaves its child followed" {
    launch -- actor child=orphan anon=32M ready wait
    await_report '.footprint.rss.last_bytes > 32 * MiB'
    await_seconds 0.3
    advance
    await_exit 0
    assert_json report.json "any(.processes[]; .pid == $SUBJECT and .rss.peak_bytes > 32 * MiB)"
}

@test "a grandchild that is orphaned at once is followed" {
    launch -- sh -c '(actor anon=32M ready stay &); exec actor anon=16M stay'
    await_report '.footprint.anon_swap.last_bytes > 48 * MiB'
    assert_near so-far.json .footprint.anon_swap.last_bytes '48 * MiB' '2 * MiB'
}

@test "attached, a child is still followed after its parent exits" {
    start_subject sh -c 'actor ready wait anon=32M stay & exec actor ready=parent wait'
    await parent
    attach
    await_report '.processes | length == 2'
    advance
    wait_until has_ended "$SUBJECT"
    advance "$(fact ready)"
    await_report '.footprint.rss.last_bytes > 32 * MiB'
}

@test "a child that another thread starts is followed" {
    start_subject actor thread ready wait child anon=32M ready=grown stay
    attach
    advance
    await grown
    await_report '.footprint.anon_swap.last_bytes > 32 * MiB'
    assert_json so-far.json "any(.processes[]; .pid == $(fact grown))"
}

@test "a process whose main thread has exited is read through another" {
    start_subject actor thread=alone shared=64M ready stay
    wait_until grep -q '^State:.Z' "/proc/$SUBJECT/status"
    record_until '.categories != null'
    assert_near report.json .footprint.rss.mean_bytes '65 * MiB' '2 * MiB'
    assert_json report.json '.categories.shared_memory.rss.mean_bytes == 64 * MiB'
    run -0 memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    assert_json snapshot.json '.categories.shared_memory.rss_bytes == 64 * MiB'
}

@test "a main thread that exits during the recording does not end it" {
    start_subject actor ready wait thread=alone wait shared=64M ready=grown stay
    attach
    advance
    wait_until grep -q '^State:.Z' "/proc/$SUBJECT/status"
    advance
    await_report '.footprint.rss.last_bytes > 64 * MiB and
        .categories.shared_memory.rss.last_bytes == 64 * MiB'
    interrupt
}

@test "a zombie that nobody reaps ends the recording, and adds no zeros" {
    start_subject actor child=zombie anon=64M ready wait
    follow ready
    attach
    await_seconds 1
    advance
    await_exit 0
    grep -q '^State:.Z' "/proc/$SUBJECT/status"
    assert_near report.json .footprint.rss.mean_bytes '65 * MiB' 10%
    assert_json report.json '.footprint.rss.last_bytes > 0'
}

@test "exec is followed, and the new program is classified afresh" {
    start_subject actor large=48M ready wait exec actor name=after shared=16M arena=8M stay
    attach
    await_report '.categories.malloc_large.rss.last_bytes > 47 * MiB'
    advance
    await_report '.categories | .shared_memory.rss.last_bytes == 16 * MiB and
        .malloc_arenas.rss.last_bytes > 8 * MiB'
    interrupt
    assert_json report.json '.categories.malloc_large.rss.last_bytes == 0' \
        '.categories.unknown.rss.last_bytes < MiB' '.footprint.rss.last_bytes < 30 * MiB' \
        "[.processes[].pid] | unique == [$SUBJECT]"
}

@test "many short-lived children do not upset a recording" {
    launch --interval 10ms -- sh -c 'echo ready $$
        until [ -e enough ]; do seq 50 | xargs -P 4 -I {} actor anon=1M sleep=5 >/dev/null; done'
    await_report '.processes | length > 10'
    touch enough
    await_exit 0
    assert_json report.json '.outcome == "ok" and .complete' '.footprint.rss.peak_bytes < 64 * MiB'
    refute_warning report.json not_permitted
}

# The recorder sleeps through the exit and the reuse, so the pid never looks free to it.
reuse_a_pid() {
    actor anon=8M ready wait >first &
    local pid=$! watcher
    wait_until grep -qs ^ready first
    memrecorder --pid "$pid" --interval 50ms -o run.jsonl --json report.json &
    watcher=$!
    wait_until replay_shows '.recorder.heavy_samples > 0'
    kill -STOP "$watcher"
    kill -USR1 "$pid"
    wait "$pid"
    echo $((pid - 1)) >/proc/sys/kernel/ns_last_pid
    actor anon=32M ready stay >second &
    wait_until grep -qsx "ready $pid" second
    kill -CONT "$watcher"
    wait_until has_ended "$watcher"
    wait "$watcher"
}

@test "a reused pid is not measured" {
    [[ -e /proc/sys/kernel/ns_last_pid ]] || skip "needs ns_last_pid"
    need_namespaces
    run -0 in_namespaces reuse_a_pid
    assert_json report.json '.complete' '.processes | length == 1'
    assert_near report.json .footprint.rss.peak_bytes '9 * MiB' '2 * MiB'
    assert_near report.json .footprint.pss.peak_bytes '9 * MiB' '2 * MiB'
}
