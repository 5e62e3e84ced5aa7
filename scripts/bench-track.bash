# The case `track` of scripts/bench, which sources this file: what the preload library costs.
# shellcheck disable=SC2154 # scratch is scripts/bench's

readonly TRACKER=$BUILD/libmemrecorder-track.so MODES=(plain summary detail)
readonly FORWARDER=$BUILD/scripts/forward-malloc.so LOOP_MODES=(plain forward summary detail)
readonly LOOP_ROUNDS=1000000 MANY_THREADS=8 WARM_SECONDS=3 TURNS=3
declare -rA MAX_LOOP_RATIO=([summary]=1.3 [detail]=2)
readonly MAX_THROUGHPUT_LOSS=2

# become MODE COMMAND...
become() {
    case $1 in
    plain) exec "${@:2}" ;;
    forward) LD_PRELOAD=$FORWARDER exec "${@:2}" ;;
    heaptrack) exec env -u DISPLAY -u WAYLAND_DISPLAY heaptrack -o "$scratch/heaptrack" "${@:2}" ;;
    *) LD_PRELOAD=$TRACKER MEMRECORDER_TRACK=$1 exec "${@:2}" ;;
    esac
}

# time_loop MODE LOOP THREADS ROUNDS: CPU nanoseconds for a malloc and a free.
time_loop() {
    (become "$1" malloc-loop "${@:2}") 2>/dev/null | grep -E '^[0-9.]+$'
}

# best LOOP THREADS MODE
best() {
    sort -n "$scratch/$1-$2-$3" | head -n 1
}

ratio() {
    awk -v this="$1" -v that="$2" 'BEGIN { print this / that }'
}

measure_loop() {
    local run mode
    for ((run = 0; run < MEASURED_SECONDS; run++)); do
        for mode in "${LOOP_MODES[@]}"; do
            time_loop "$mode" "$1" "$2" "$LOOP_ROUNDS" >>"$scratch/$1-$2-$mode"
        done
        if ((run % 10 == 0)) && command -v heaptrack >/dev/null; then
            time_loop heaptrack "$1" "$2" $((LOOP_ROUNDS / 4)) >>"$scratch/$1-$2-heaptrack"
        fi
    done
}

bench_loops() {
    local loop threads mode times
    printf '  %-16s %16s %16s %16s %16s %16s\n' 'CPU ns a pair' "${LOOP_MODES[@]}" heaptrack
    for loop in pair mixed; do
        for threads in 1 "$MANY_THREADS"; do
            measure_loop "$loop" "$threads"
            printf '  %-16s' "$loop, $threads at once"
            for mode in "${LOOP_MODES[@]}" heaptrack; do
                [[ -s $scratch/$loop-$threads-$mode ]] || continue
                times=$(ratio "$(best "$loop" "$threads" "$mode")" "$(best "$loop" "$threads" plain)")
                printf ' %8.1f %7s' "$(best "$loop" "$threads" "$mode")" "$(printf '(%.2f)' "$times")"
                echo "$times" >>"$scratch/$loop-$mode"
            done
            echo
        done
    done
    for loop in pair mixed; do
        for mode in summary detail; do
            judge "$loop under $mode, times plain" "$(sort -n "$scratch/$loop-$mode" | tail -n 1)" \
                "${MAX_LOOP_RATIO[$mode]}"
        done
    done
}

# load MODE PID SECONDS: prints requests a second, and the server's CPU microseconds for each.
load() {
    {
        cpu-time "$2"
        wrk -t 1 -c 16 -d "$3" "http://127.0.0.1:$(<"$scratch/$1.port")/"
        cpu-time "$2"
    } | awk 'NR == 1 { before = $1 }
        / requests in / { requests = $1 }
        /^Requests\/sec/ { rate = $2 }
        END { if (!requests) exit 1; print rate, ($1 - before) * 1e6 / requests }'
}

# Starts a server for each mode, and loads them by turns. Prints a row for each turn: both figures
# of each mode.
measure_servers() {
    local mode turn i
    local -A pids figures
    for mode in "${MODES[@]}"; do
        rm -f "$scratch/$mode.port"
        become "$mode" "${NODE:-node}" test/subjects/shop.js "$scratch/$mode.port" 8192 &
        pids[$mode]=$!
        until [[ -s $scratch/$mode.port ]]; do
            kill -0 "${pids[$mode]}"
            sleep 0.1
        done
        load "$mode" "${pids[$mode]}" "$WARM_SECONDS" >/dev/null
    done
    for ((turn = 0; turn < TURNS; turn++)); do
        for i in "${!MODES[@]}"; do
            mode=${MODES[(turn + i) % ${#MODES[@]}]}
            figures[$mode]=$(load "$mode" "${pids[$mode]}" 1)
        done
        echo "${figures[plain]} ${figures[summary]} ${figures[detail]}"
    done
    stop "${pids[@]}"
}

# quartiles EXPRESSION: of that awk expression over the turns; the median comes first.
quartiles() {
    awk "{ print $1 }" "$scratch/turns" | sort -g | awk '{ value[NR] = $1 }
        END { print value[int((NR + 1) / 2)], value[int((NR + 3) / 4)], value[NR - int((NR - 1) / 4)] }'
}

bench_server() {
    local seconds i loss cpu
    for ((seconds = 0; seconds < MEASURED_SECONDS; seconds += 6)); do
        measure_servers >>"$scratch/turns"
    done
    read -ra loss < <(quartiles "\$1")
    read -ra cpu < <(quartiles "\$2")
    printf '\n  Node under wrk, plain: %.0f requests a second, %.1f CPU us each\n' "${loss[0]}" \
        "${cpu[0]}"
    for i in 1 2; do
        read -ra loss < <(quartiles "100 * (1 - \$$((2 * i + 1)) / \$1)")
        read -ra cpu < <(quartiles "100 * (\$$((2 * i + 2)) / \$2 - 1)")
        printf '  %s: throughput lost %.1f%% (%.1f to %.1f), CPU added %.1f%% (%.1f to %.1f)\n' \
            "${MODES[i]}" "${loss[@]}" "${cpu[@]}"
        judge "throughput lost under ${MODES[i]}, %" "${loss[0]}" "$MAX_THROUGHPUT_LOSS"
    done
}

bench_track() {
    # A library that failed to load or to start would be cheap.
    (become forward grep -qF "$FORWARDER" /proc/self/maps)
    (become summary grep -q memfd:memrecorder-track /proc/self/maps)
    bench_loops
    if command -v wrk >/dev/null && command -v "${NODE:-node}" >/dev/null; then
        bench_server
    else
        echo "  the server is skipped: needs wrk and ${NODE:-node}"
    fi
}
