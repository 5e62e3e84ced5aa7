#!/usr/bin/env bats
# Two recorders, the daemon and snapshots watch a process tree that changes all the time. The test
# takes four rounds of snapshots. `make soak` runs it under the sanitizers, for SOAK_SECONDS.
# shellcheck disable=SC2016 # the $ are jq's

load ../helpers
load ../daemon

SOAK_SECONDS=${SOAK_SECONDS:-0}

# start_recorder NAME OPTION...: its files are NAME.*, and its pid is in WATCHERS[NAME].
start_recorder() {
    background memrecorder --interval 50ms -o "$1.jsonl" --json "$1.json" "${@:2}" 2>"$1.txt"
    WATCHERS[$1]=$STARTED
}

start_watchers() {
    local disclaim=()
    memrecorder doctor --json doctor.json >/dev/null
    if [[ $(json doctor.json '.checks[] | select(.name == "page_out").status') != missing ]]; then
        disclaim=(--disclaim auto --disclaim-after 100ms --disclaim-every 200ms --cpu-budget 20%)
    fi
    FACTS=facts.txt
    start_recorder tracked --track=detail "${disclaim[@]}" -- nice churn >"$FACTS"
    SUBJECT=$STARTED
    await ready
    follow ready

    start_recorder full --detail full --pid "$SUBJECT"
    pidfile_section churn | daemon_config 'cpu_budget = 10%'
    start_daemon
    WATCHERS[daemon]=$DAEMON
}

# The process that keeps calling exec may do so during every attempt at a snapshot.
take_snapshots() {
    run timeout "$PATIENCE_SECONDS" memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    assert_success
    assert_sound_snapshot snapshot.json
    run timeout "$PATIENCE_SECONDS" memrecorder snapshot --pid "$(fact execs)" --json snapshot.json
    if ((status == 0)); then
        assert_sound_snapshot snapshot.json
    else
        assert_error 3 'called exec'
    fi
}

# Adds a line to each watcher's NAME.usage, with its open descriptors and anonymous memory.
record_usage() {
    local name pid descriptors
    for name in "${!WATCHERS[@]}"; do
        pid=${WATCHERS[$name]}
        is_running "$pid" || fail "$name has died: $(cat ./*.txt "$DAEMON_LOG")"
        descriptors=(/proc/"$pid"/fd/*)
        echo "[${#descriptors[@]}, $(proc_bytes "$pid" status RssAnon)]" >>"$name.usage"
    done
}

# Descriptors and memory rise and fall with the tree. A leak lifts their lowest value in the last
# quarter of the run above their highest in the second quarter.
assert_no_growth() {
    gojq -s 'transpose | map({early: (.[length / 4 | floor:length / 2 | ceil] | max),
        late: (.[length * 3 / 4 | floor:] | min)})
        | {descriptors: .[0], bytes: .[1]}' "$1.usage" >"$1.growth"
    echo "# $1: $(json "$1.growth" .)" >&3
    assert_json "$1.growth" '.descriptors | .late <= .early + 64' '.bytes | .late <= .early + 16 * MiB'
}

# A heavy sample lists only what changed since the one before, and abbreviates [RSS, PSS, SWAP].
assert_categories_add_up() {
    gojq -n 'def spelled_out: if type == "number" then [., ., 0] else (. + [0])[:3] end;
        reduce (inputs | select(.type == "heavy" or .type == "reused")) as $sample ({sound: 0};
        .now += ($sample | del(.categories))
        | .categories = if $sample | has("categories") and .categories == null then null
            else .categories + $sample.categories end
        | if .categories == null then .
          elif ([.categories[] | spelled_out] | transpose | map(add)) == [.now | .rss, .pss, .swap]
          then .sound += 1 else .unsound //= {now, categories} end)
        | {sound, unsound}' "$@" >sums.json
    echo "# ${1#"$SCRATCH"/}: $(json sums.json .sound) heavy samples add up" >&3
    assert_json sums.json '.unsound == null' '.sound > 0'
}

# assert_replays RECORDING REPORT
assert_replays() {
    memrecorder report "$1" --format json >replay.json
    diff <(gojq . "$2") <(gojq . replay.json)
}

has_heavy_sample() {
    grep -qs '"type":"heavy".*"categories":{' "$1"
}

stop_recorder() {
    local status=0
    kill -TERM "${WATCHERS[$1]}"
    wait_until has_ended "${WATCHERS[$1]}"
    wait "${WATCHERS[$1]}" || status=$?
    ((status == $2)) || fail "$1 exited $status, not $2: $(cat "$1.txt")"
}

@test "a tree that forks, execs, maps and exits without pause breaks no watcher" {
    need_memory_access
    declare -gA WATCHERS
    # ASan would otherwise keep 256 MiB of what is freed, which looks like a leak.
    ASAN_OPTIONS+=:quarantine_size_mb=4
    start_watchers
    wait_until has_heavy_sample tracked.jsonl
    wait_until has_heavy_sample full.jsonl
    await_metric 'heavy_samples_total churn' '> 0'
    # Loading the symbols takes memory once, which must not be taken for a leak.
    wait_until grep -q '"stack":' tracked.jsonl

    local rounds=0 end=$((SECONDS + SOAK_SECONDS)) name
    while ((rounds++ < 4 || SECONDS < end)); do
        take_snapshots
        assert_metric 'rss_bytes churn' '> 0'
        record_usage
        await_increase 'heavy_samples_total churn'
    done
    echo "# $((rounds - 1)) rounds of snapshots" >&3

    stop_daemon
    stop_recorder full 0
    stop_recorder tracked 143
    for name in tracked full; do
        assert_categories_add_up "$name.jsonl"
        assert_replays "$name.jsonl" "$name.json"
        refute_warning "$name.json" walk_failed
        refute_warning "$name.json" not_permitted
    done
    assert_json tracked.json '.allocations.sites | length > 0'
    assert_categories_add_up state/churn/*/*.jsonl
    assert_replays state/churn/*/ state/churn/*/report.json
    for name in "${!WATCHERS[@]}"; do
        assert_no_growth "$name"
    done
}
