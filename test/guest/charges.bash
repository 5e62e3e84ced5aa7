# Assertions on what memrecorder says of the container that containers.bash has started.
# shellcheck disable=SC2153 # containers.bash sets LIMIT

# The kernel adds up a cgroup's counters in batches, and a JVM at rest still allocates a little.
SLACK=MiB

# assert_adds_up FILE: the parts of a snapshot, and its breakdown, give the kernel's total.
assert_adds_up() {
    json "$1" '.cgroup | "# other: \(.parts.other * 1e4 / .current_bytes | round / 100)%"' >&3
    assert_json "$1" '.cgroup | (.parts | add) == .current_bytes' \
        '.cgroup | (.breakdown | add) == .current_bytes' \
        '.cgroup | .parts.other < .current_bytes * 0.02'
}

# assert_agrees_with_kernel FILE: the snapshot has the figures of the cgroup's own files.
assert_agrees_with_kernel() {
    local current kernel anon file inactive active slab=0
    if [[ -e $FOLDER/memory.current ]]; then
        current=$(<"$FOLDER/memory.current") kernel=$(charged kernel)
        anon=$(charged anon) file=$(charged file) slab=$(charged slab_reclaimable)
    else
        current=$(<"$FOLDER/memory.usage_in_bytes") kernel=$(<"$FOLDER/memory.kmem.usage_in_bytes")
        anon=$(charged rss) file=$(charged cache)
    fi
    inactive=$(charged inactive_file) active=$(charged active_file)
    assert_json "$1" ".cgroup.limit_bytes == $LIMIT" '.cgroup.swap_bytes == 0' \
        '.cgroup.high_bytes == null' '.cgroup.oom_kills == 0'
    assert_near "$1" .cgroup.current_bytes "$current" "$SLACK"
    assert_near "$1" .cgroup.working_set_bytes "$current - $inactive" "$SLACK"
    assert_near "$1" .cgroup.reclaimable_bytes "$inactive + $active + $slab" "$SLACK"
    assert_near "$1" .cgroup.parts.kernel "$kernel" '256 * KiB'
    assert_near "$1" '.cgroup.parts | .processes + .page_cache + .unmapped_shmem' \
        "$anon + $file" "$SLACK"
}

# assert_agrees_with_podman FILE: Podman 4.3 shows all that is charged under version 1, and only
# the anonymous memory under version 2. Another release may show the working set.
assert_agrees_with_podman() {
    local used limit ours=.totals.anon_swap_bytes
    [[ -e $FOLDER/memory.current ]] || ours=.cgroup.current_bytes
    [[ $(podman --version) == *' 4.3.'* ]] || ours+=', .cgroup.working_set_bytes'
    read -r used limit < <(podman stats --no-stream \
        --format '{{.ContainerStats.MemUsage}} {{.ContainerStats.MemLimit}}' "$CONTAINER")
    assert_json "$1" ".cgroup.limit_bytes == $limit" "any($ours; . - $used | fabs < $SLACK)"
}

# assert_names_container FILE
assert_names_container() {
    assert_json "$1" ".cgroup | .container == \"$CONTAINER\" and .container_id == \"$ID\"" \
        ".cgroup.path == \"$CGROUP\"" '.cgroup | .is_target and .pod == null and .namespace == null'
}

# snapshot_at_pause WORKLOAD [NAME]: leaves snapshot.json, and checks what holds for each workload.
# NAME is that of the files which are kept.
snapshot_at_pause() {
    start_workload "$1"
    grow_to_pause
    memrecorder snapshot --container "$1" --json snapshot.json >snapshot.txt
    keep_cgroup "${2:-$1}"
    keep_output snapshot.txt "${2:-$1}-snapshot.txt"
    assert_names_container snapshot.json
    assert_adds_up snapshot.json
    assert_agrees_with_kernel snapshot.json
    assert_agrees_with_podman snapshot.json
    assert_json snapshot.json '.cgroup | .breakdown.not_seen < .current_bytes * 0.02'
}

# start_recorder COMMAND...: it records into run.jsonl, report.json and summary.txt, as with
# `attach` of recorder.bash, whose other functions then work. The interval is the default.
start_recorder() {
    background "$@" -o "$SCRATCH/run.jsonl" --json "$SCRATCH/report.json" 2>summary.txt
    # shellcheck disable=SC2034 # recorder.bash uses it
    RECORDER=$STARTED
    await_report '.cgroup.current_bytes != null and .recorder.heavy_samples > 0'
}

# assert_causes FILE CAUSE...: of the findings about a limit, it has exactly those.
assert_causes() {
    assert_json "$1" "[.findings[].cause | select(IN(\"oom_kill\", \"near_limit\", \"page_cache\"))]
        | sort | join(\" \") == \"${*:2}\""
}

# assert_killed FILE VICTIM-PID VICTIM-NAME GREW
assert_killed() {
    json "$1" '.cgroup.last_minute | "# grew: \(.grew); other at the kill: \(
        .after | .other * 1e4 / add | round / 100)%"' >&3
    assert_causes "$1" oom_kill
    assert_json "$1" '.cgroup.oom_kills == 1' ".cgroup.limit_bytes.last_bytes == $LIMIT" \
        '.cgroup.last_minute.killed' \
        ".cgroup.last_minute.victim == {pid: $2, name: \"$3\"}" \
        ".cgroup.last_minute.grew == \"$4\"" \
        ".cgroup.last_minute.after | add | . > 0.9 * $LIMIT and . <= $LIMIT" \
        '.cgroup.last_minute.after | .other < add * 0.02' \
        '.cgroup.last_minute | (.after | add) - (.before | add) > 100 * MiB'
}

assert_replay_is_the_same() {
    memrecorder report run.jsonl --json replayed.json >/dev/null
    assert_equal "$(json replayed.json '.cgroup, .findings')" \
        "$(json report.json '.cgroup, .findings')"
}

# record_to_the_end WORKLOAD STATUS [NAME]: records its container until that ends with that status.
record_to_the_end() {
    start_workload "$1"
    start_recorder memrecorder record --container "$1"
    resume
    await_container "$2"
    await_exit 0
    keep_output summary.txt "${3:-$1}-record.txt"
    keep_output run.jsonl "${3:-$1}.jsonl"
    assert_names_container report.json
    assert_replay_is_the_same
}
