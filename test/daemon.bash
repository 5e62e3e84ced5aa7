# Runs memrecorderd for a test. Load helpers first. The daemon's config is daemon.conf, its
# recordings go under state/, and it listens on a free port of loopback.

# daemon_config [SETTING...] <<<SECTIONS: writes the config. A setting is a line of [daemon].
daemon_config() {
    {
        echo '[daemon]'
        printf '%s\n' "$@"
        [[ $* == *listen* ]] || echo 'listen = 127.0.0.1:0'
        [[ $* == *state_dir* ]] || echo "state_dir = $SCRATCH/state"
        cat
    } >"$SCRATCH/daemon.conf"
}

# start_daemon [PREFIX...]: starts it, through a command such as setpriv if one is given, and waits
# until it is ready. Sets $DAEMON, its pid; $DAEMON_LOG, a file; and $METRICS, the URL.
start_daemon() {
    need curl
    DAEMON_LOG=$(mktemp "$SCRATCH/daemon-log.XXXXXX")
    background "$@" memrecorderd --config "$SCRATCH/daemon.conf" 2>"$DAEMON_LOG"
    DAEMON=$STARTED
    await_log 'ready: '
    find_metrics
}

find_metrics() {
    METRICS=$(sed -n 's/.*serving metrics at //p' "$DAEMON_LOG" | tail -n 1)
}

# logged REGEX [TIMES]
logged() {
    (($(grep -cE -- "$1" "$DAEMON_LOG") >= ${2:-1}))
}

logged_or_gone() {
    logged "$@" || has_ended "$DAEMON"
}

# await_log REGEX [TIMES]
await_log() {
    wait_until logged_or_gone "$@" || :
    logged "$@" || fail "the daemon did not say '$1': $(cat "$DAEMON_LOG")"
}

# Waits until the config has been accepted or refused. The daemon logs only ten of each a minute.
reload_daemon() {
    local said='reloaded[:,]' before
    before=$(grep -cE "$said" "$DAEMON_LOG") || :
    kill -HUP "$DAEMON"
    await_log "$said" $((before + 1))
    find_metrics
}

# Fails unless the daemon exits 0, so a sanitizer's report fails it too.
stop_daemon() {
    kill -TERM "$DAEMON"
    wait_until has_ended "$DAEMON"
    wait "$DAEMON" || fail "the daemon exited with $?: $(cat "$DAEMON_LOG")"
}

scrape() {
    curl --silent --show-error --fail --noproxy '*' --max-time "$PATIENCE_SECONDS" "$METRICS"
}

# metric NAME [TARGET [CATEGORY]]: prints the value of memrecorder_NAME; fails if there is none.
# Series that differ in other labels are summed.
metric() {
    scrape | awk -v name="memrecorder_$1" -v target="${2:+target=\"$2\"}" \
        -v category="${3:+category=\"$3\"}" '
        ($1 == name || index($1, name "{") == 1) && (target == "" || index($1, target)) &&
            (category == "" || index($1, category)) { sum += $2; found = 1 }
        END { if (!found) exit 1; printf "%.15g\n", sum }'
}

# metric_is 'NAME [TARGET [CATEGORY]]' CONDITION, as in: metric_is 'rss_bytes api' '> 64 * MiB'
metric_is() {
    local words value
    read -ra words <<<"$1"
    value=$(metric "${words[@]}") &&
        awk -v value="$value" "BEGIN { MiB = 1048576; exit !(value $2) }"
}

await_metric() {
    wait_until metric_is "$@" || fail "$(scrape | grep "^memrecorder_${1%% *}"; cat "$DAEMON_LOG")"
}

assert_metric() {
    metric_is "$@" || fail "not true: $*"$'\n'"$(scrape | grep "^memrecorder_${1%% *}")"
}

# await_increase 'NAME [TARGET]': waits until the counter is above its present value.
await_increase() {
    local words
    read -ra words <<<"$1"
    await_metric "$1" "> $(metric "${words[@]}")"
}

# scripts/deps unpacks these programs and does not install them.
need_prometheus() {
    PATH=$PATH:$ROOT/build/tools/usr/bin
    need prometheus promtool
}

# tag WORD: a word for a subject's command line, such as `actor name=$(tag api)`, and so for a
# target's `name`. No process of another test has it.
tag() {
    echo "$1-${SCRATCH##*.}"
}

# start_target NAME STEP...: starts an actor that `target_section NAME` matches.
start_target() {
    start_subject actor "name=$(tag "$1")" "${@:2}"
}

# target_section NAME [SETTING...]: prints a section for the actors that have the tag NAME.
target_section() {
    printf '%s\n' "[target $1]" "name = ^actor name=$(tag "$1")" 'interval = 100ms' "${@:2}"
}

# pidfile_section NAME [SETTING...]: prints a section for $SUBJECT, and writes its pidfile.
pidfile_section() {
    echo "$SUBJECT" >"$SCRATCH/$1.pid"
    printf '%s\n' "[target $1]" "pidfile = $SCRATCH/$1.pid" 'interval = 100ms' "${@:2}"
}
