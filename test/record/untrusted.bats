#!/usr/bin/env bats
# A target whose owner makes trouble: see docs/security.md.

# bats file_tags=slow

load ../helpers
load ../recorder

# Sets the array STUCK to a prefix under which $SUBJECT seems to hold its memory-map lock for ever:
# for that command alone, the files that need the lock are a pipe with no writer.
make_stuck() {
    need_namespaces
    mkfifo pipe
    STUCK=(unshare --mount bash -ec 'for file in smaps smaps_rollup maps cmdline; do
        mount --bind pipe "/proc/$0/$file"; done; exec "$@"' "$SUBJECT")
}

attach_to_stuck() {
    make_stuck
    background "${STUCK[@]}" memrecorder --pid "$SUBJECT" --interval 100ms -o run.jsonl \
        --json report.json 2>summary.txt
    RECORDER=$STARTED
}

# What these tests guard against would take no other signal.
with_timeout() {
    timeout -s KILL "$PATIENCE_SECONDS" "$@"
}

# await_exits STATUS PID...
await_exits() {
    local RECORDER
    for RECORDER in "${@:2}"; do
        await_exit "$1"
    done
}

# socket_of PATTERN: the abstract name of one of the recorder's sockets.
socket_of() {
    grep -oE -m 1 "@$1" /proc/net/unix | cut -c 2- | grep .
}

is_stopped() {
    [[ $(ps -o stat= -p "$1") == T* ]]
}

# send_lingering_descriptors SOCKET...: the recorder is stopped meanwhile, so that the last close is its own.
send_lingering_descriptors() {
    local FACTS SUBJECT
    kill -STOP "$RECORDER"
    wait_until is_stopped "$RECORDER"
    start_subject hostile_target "${@/#/linger=}"
    kill -CONT "$RECORDER"
}

@test "a target that is stuck from the start is recorded, and a signal brings the report" {
    start_subject actor anon=8M ready stay
    attach_to_stuck
    await_report '.duration_seconds > 0.5'
    interrupt
    assert_json report.json '.footprint.rss.peak_bytes > 8 * MiB' '.footprint.pss == null' \
        '.target.command == null'
}

@test "a tracked command that gets stuck is still ended on time" {
    need_namespaces
    mkfifo pipe
    run -0 with_timeout unshare --mount memrecorder --track --interval 100ms \
        --duration 1s --json report.json -- \
        bash -c 'mount --bind pipe /proc/$$/maps && exec actor ready stay'
    assert_warning report.json track_incomplete
}

@test "a stuck process hides no other from --name" {
    start_subject actor "name=stuck-${SCRATCH##*.}" ready stay
    make_stuck
    local stuck=$SUBJECT
    start_subject actor "name=sound-${SCRATCH##*.}" ready stay
    run -0 with_timeout "${STUCK[@]}" memrecorder snapshot --name "^actor name=sound-${SCRATCH##*.}" \
        --json out.json
    assert_json out.json ".target.pid == $SUBJECT"
    run with_timeout "${STUCK[@]}" memrecorder snapshot --name "^actor name=stuck-${SCRATCH##*.}"
    assert_error 3 "process $stuck is stuck"
}

@test "each one-shot command gives up on a stuck target" {
    local command pids=() commands=(snapshot doctor trim 'disclaim --all --dry-run')
    start_subject actor ready stay
    make_stuck
    for command in "${commands[@]}"; do
        # shellcheck disable=SC2086
        background "${STUCK[@]}" memrecorder $command --pid "$SUBJECT" 2>>summary.txt
        pids+=("$STARTED")
    done
    await_exits 3 "${pids[@]}"
    assert_equal "$(grep -c "^memrecorder: process $SUBJECT is stuck" summary.txt)" "${#commands[@]}"
}

@test "a page that waits for userfaultfd holds nothing up" {
    start_subject hostile_target "userfault=$(printf '%0131000d' 0)"
    ! grep -q unsupported "$FACTS" || skip "needs userfaultfd"
    run -0 with_timeout memrecorder snapshot --pid "$SUBJECT" --json out.json
    assert_sound_snapshot out.json
    assert_json out.json '.target.command[0] == "hostile_target"'
}

@test "a descriptor that is slow to close holds up neither marks nor the tracker's socket" {
    launch --track -- actor anon=8M ready stay
    send_lingering_descriptors "$(socket_of "memrecorder/mark/[0-9/]+/$RECORDER/$SUBJECT")" \
        "$(socket_of "memrecorder-track\.$RECORDER\.[0-9a-f]+")"
    run -0 memrecorder mark --pid "$SUBJECT" later
    kill -TERM "$RECORDER"
    await_exit 143
    assert_json report.json '.phases[-1].name == "later"'
}

@test "after too many descriptors that are slow to close, the sockets are closed, and the recording goes on" {
    local socket
    launch --track -- actor ready stay
    socket=$(socket_of "memrecorder-track\.$RECORDER\.[0-9a-f]+")
    # shellcheck disable=SC2046
    send_lingering_descriptors $(yes "$socket" | head -n 20)
    await_report 'any(.warnings[]; .code == "track_incomplete")'
    background memrecorder mark --pid "$SUBJECT" later
    await_report 'any(.warnings[]; .code == "marks_unavailable")'
    kill -TERM "$RECORDER"
    await_exit 143
}

@test "a file that only has the tracker's name is not read" {
    need_root
    start_subject hostile_target fake_counts=64M
    cat "/proc/$SUBJECT/map_files/$(awk '{ print $1; exit }' "/proc/$SUBJECT/maps")" >/dev/null ||
        skip "needs CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE"
    run -0 memrecorder snapshot --pid "$SUBJECT" --json out.json
    run -3 memrecorder trim --pid "$SUBJECT" --timeout 1s
    assert_json out.json '.allocations == null'
    assert_equal "$(proc_bytes "$SUBJECT" status RssShmem)" 0
}

@test "a user without capabilities still reaches a tracker that has no descriptor" {
    use_nobody
    cp "$BUILD/libmemrecorder-track.so" bin
    start_subject "${AS_NOBODY[@]}" env LD_PRELOAD="$SCRATCH/bin/libmemrecorder-track.so" \
        malloc_steps close hold 1 700 say ready wait
    "${AS_NOBODY[@]}" bash -c ": </proc/$SUBJECT/mem" || skip "needs to read another process's memory"
    run -0 "${AS_NOBODY[@]}" memrecorder snapshot --pid "$SUBJECT" --json out.json
    assert_json out.json 'any(.allocations.libraries[]; .live_bytes == 700)'
}

@test "mappings with long paths are read up to a limit, and refused beyond" {
    start_subject hostile_target long_paths=10
    run -0 memrecorder snapshot --pid "$SUBJECT" --json out.json
    assert_sound_snapshot out.json
    rm -r xxx*
    start_subject hostile_target long_paths=4200
    run memrecorder snapshot --pid "$SUBJECT"
    assert_error 3 '64 MiB of names'
}
