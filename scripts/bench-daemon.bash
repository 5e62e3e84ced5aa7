# The case `daemon` of scripts/bench, which sets $scratch: see docs/cost.md.
# shellcheck disable=SC2154

readonly DAEMON_TARGETS=100 DAEMON_WARM_RUNS=500 DAEMON_RESTARTS=${BENCH_RESTARTS:-3000}
# From the 30th interval on, idle targets are walked anew in turns, and each minute has its share.
readonly DAEMON_SETTLE_SECONDS=155 DAEMON_SECONDS=$WATCHED_SECONDS
readonly DAEMON_TIDY_SECONDS=5 # by then the daemon has given back what it freed

# daemon_start NAME COUNT: a daemon with that many targets, and a scrape every 5 s.
daemon_start() {
    local i
    daemon_dir=$scratch/$1
    mkdir "$daemon_dir"
    {
        printf '%s\n' '[daemon]' 'listen = 127.0.0.1:0' "state_dir = $daemon_dir/state"
        for ((i = 1; i <= $2; i++)); do
            printf '%s\n' "[target t$i]" "name = ^actor name=$1-$$-${i}[[:space:]]" 'interval = 5s'
        done
    } >"$daemon_dir/config"
    : >"$daemon_dir/log"
    memrecorderd --config "$daemon_dir/config" 2>>"$daemon_dir/log" &
    daemon_pid=$!
    until grep -q 'ready: ' "$daemon_dir/log"; do
        kill -0 "$daemon_pid"
        sleep 0.1
    done
    daemon_url=$(sed -n 's/.*serving metrics at //p' "$daemon_dir/log")
    while sleep 5 && daemon_scrape >/dev/null; do :; done &
}

daemon_scrape() {
    curl --silent --fail --noproxy '*' "$daemon_url"
}

# daemon_sum NAME: of that metric, over all targets.
daemon_sum() {
    daemon_scrape | awk -v name="memrecorder_$1{" 'index($1, name) == 1 { sum += $2 }
        END { print sum + 0 }'
}

# daemon_await NAME OPERATOR COUNT
daemon_await() {
    until test "$(daemon_sum "$1")" "$2" "$3"; do
        kill -0 "$daemon_pid"
        sleep 1
    done
}

daemon_anon_mib() {
    awk '$1 == "Anonymous:" { print $2 / 1024 }' "/proc/$daemon_pid/smaps_rollup"
}

# The fewest of some looks, since a search or a scrape has some open for a moment.
daemon_descriptors() {
    for _ in {1..5}; do
        find "/proc/$daemon_pid/fd" -mindepth 1 | wc -l
        sleep 0.3
    done | sort -n | head -n 1
}

daemon_samples() {
    echo $(($(daemon_sum heavy_samples_total) + $(daemon_sum reused_samples_total)))
}

# daemon_idle COUNT MAX_PERCENT MAX_MIB
daemon_idle() {
    local i before after samples
    for ((i = 1; i <= $1; i++)); do
        actor "name=idle$1-$$-$i" anon=4M small=1M stay >/dev/null &
    done
    daemon_start "idle$1" "$1"
    daemon_await target_up -eq "$1"
    sleep $(($1 > 1 ? DAEMON_SETTLE_SECONDS : SETTLE_SECONDS))

    samples=$(daemon_samples)
    before=$(cpu-time "$daemon_pid")
    for ((i = 0; i < DAEMON_SECONDS; i++)); do
        sleep 1
        daemon_anon_mib
    done >"$daemon_dir/anon"
    after=$(cpu-time "$daemon_pid")
    samples=$(($(daemon_samples) - samples))

    echo "  $1 idle for $DAEMON_SECONDS s: $samples heavy samples, $(daemon_descriptors) descriptors"
    judge "  CPU, % of a core" "$(awk '{ print 100 * ($3 - $1) / ($4 - $2) }' <<<"$before $after")" "$2"
    judge "  anonymous MiB, the highest" "$(sort -n "$daemon_dir/anon" | tail -n 1)" "$3"
    judge "  intervals without a sample" $((DAEMON_SECONDS * $1 / 5 - samples)) 0
    judge "  targets without a recording" \
        $(($1 - $(find "$daemon_dir/state" -name 000001.jsonl -size +0 | wc -l))) 0
    stop_jobs
}

# daemon_restart_until RUNS: then prints anonymous MiB and descriptors, with every target gone.
daemon_restart_until() {
    local i restarters=()
    : >"$daemon_dir/go"
    for ((i = 1; i <= DAEMON_TARGETS; i++)); do
        # Each lives for just over one period of the search, so none is missed.
        while [[ -e $daemon_dir/go ]]; do
            actor "name=restarts-$$-$i" anon=1M sleep=2100 >/dev/null
        done &
        restarters+=($!)
    done
    daemon_await runs_total -ge "$1"
    rm "$daemon_dir/go"
    wait "${restarters[@]}"
    until (($(find "$daemon_dir/state" -name report.json | wc -l) >= $(daemon_sum runs_total))); do
        sleep 1
    done
    sleep "$DAEMON_TIDY_SECONDS"
    echo "$(daemon_sum runs_total) $(daemon_anon_mib) $(daemon_descriptors)"
}

daemon_restarts() {
    local before after
    daemon_start restarts "$DAEMON_TARGETS"
    daemon_restart_until "$DAEMON_WARM_RUNS" >"$daemon_dir/before"
    read -ra before <"$daemon_dir/before"
    daemon_restart_until $((before[0] + DAEMON_RESTARTS)) >"$daemon_dir/after"
    read -ra after <"$daemon_dir/after"

    printf '  after %d runs: %.2f MiB anonymous, %d descriptors\n' "${before[@]}" "${after[@]}"
    judge "  rise in anonymous MiB" "$(awk "BEGIN { print ${after[1]} - ${before[1]} }")" 0.25
    judge "  rise in descriptors" $((after[2] - before[2])) 0
    stop_jobs
}

bench_daemon() {
    daemon_idle 1 1 4
    daemon_idle 500 1 32
    daemon_restarts
}
