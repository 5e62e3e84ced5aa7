#!/usr/bin/env bats
# The recorder in the container itself, and in a sidecar, as an ordinary user.

load ../helpers
load ../hotspot
load ../recorder
load guest
load containers
load charges

# start_under_shell WORKLOAD: runs it as nobody. The end of a container's first process would end
# all others in its pid namespace, so that is a shell, which stays. Sets $INNER_PID.
start_under_shell() {
    use_nobody
    workload "$1"
    # shellcheck disable=SC2016 # that shell expands it
    start_container "$1" sh -c '"$@" & echo "pid $!"; wait $!; echo "ended $?"; exec sleep 600' \
        sh "${WORKLOAD[@]}"
    await pid
    INNER_PID=$(fact pid)
}

# sidecar NAME: sets $PODMAN_RUN for a container that shares the last one's pids.
sidecar() {
    podman_run "$1" --rm --user "$NOBODY" --pid "container:$CONTAINER"
}

await_kill() {
    resume
    await ended
    assert_equal "$(fact ended)" 137
}

@test "inside, --cgroup / is the container, and the recorder survives the kill of its target" {
    start_under_shell jvm-heap
    podman exec jvm-heap memrecorder snapshot --cgroup / --json - >snapshot.json
    assert_json snapshot.json ".cgroup | .is_target and .limit_bytes == $LIMIT" \
        '.cgroup | (.breakdown | add) == .current_bytes'

    # shellcheck disable=SC2016 # that shell expands it
    start_recorder podman exec jvm-heap sh -c 'echo $$ >recorder.pid && exec "$@"' sh \
        memrecorder record --cgroup /
    await_kill
    await_report '.cgroup.oom_kills == 1'
    podman exec jvm-heap sh -c "kill -INT $(<jvm-heap/recorder.pid)"
    await_exit 0
    keep_output summary.txt inside-record.txt
    keep_output run.jsonl inside.jsonl
    assert_killed report.json "$INNER_PID" java heap
    assert_replay_is_the_same
}

@test "a sidecar sees its neighbour's limit and kill, and says what Yama hides" {
    start_under_shell jvm-heap
    sidecar sidecar
    start_recorder "${PODMAN_RUN[@]}" memrecorder record --pid "$INNER_PID"
    await_kill
    await_exit 0
    keep_output summary.txt sidecar-record.txt
    keep_output run.jsonl sidecar.jsonl
    assert_json report.json '.cgroup.is_target == false'
    assert_warning report.json memory_unreadable
    assert_killed report.json "$INNER_PID" java heap
}

@test "a sidecar of another user says that it may not read the mappings" {
    start_container api actor anon=64M ready stay
    use_nobody
    sidecar sidecar
    "${PODMAN_RUN[@]}" memrecorder snapshot --pid 1 --json - >snapshot.json
    assert_warning snapshot.json not_permitted
    assert_json snapshot.json '.totals.rss_bytes > 63 * MiB' '.cgroup == null'
}

@test "from another pid namespace, the cgroup's figures remain and its processes are not_seen" {
    start_container api actor anon=64M ready stay
    use_nobody
    podman_run outsider --user "$NOBODY" --cgroupns host
    "${PODMAN_RUN[@]}" memrecorder snapshot --cgroup "$CGROUP" --json - >snapshot.json
    assert_warning snapshot.json processes_not_seen
    assert_adds_up snapshot.json
    assert_agrees_with_kernel snapshot.json
    assert_near snapshot.json .cgroup.breakdown.not_seen '64 * MiB' '2 * MiB'
}
