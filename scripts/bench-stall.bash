# The case `stall` of scripts/bench, which sets $scratch: see docs/cost.md.
# shellcheck disable=SC2034,SC2154

readonly STALL_GIB=4 STALL_MAX_RATIO=0.2
readonly STALL_SECONDS=$(((MEASURED_SECONDS + 3) / 4)) # for each watcher, since they take turns

case_stall() {
    about="what the mmap calls of a process with $STALL_GIB GiB lose to a watcher"
    method=bench_stall
}

# has_memory GIB: is that much available, and a GiB to spare? If not, it says so.
has_memory() {
    local available
    available=$(awk '$1 == "MemAvailable:" { print int($2 / 1048576) }' /proc/meminfo)
    ((available > $1)) && return
    echo "  skipped: needs $(($1 + 1)) GiB of memory, and $available are available"
    return 1
}

# stall_row NAME: prints it, and what the subject lost while that watcher ran.
stall_row() {
    local lines watcher=()
    lines=$(wc -l <"$scratch/subject.log")
    case $1 in
    smaps*) read-smaps "$subject_pid" "$1" & ;;
    memrecorder) watch memrecorder "$subject_pid" 2>"$scratch/memrecorder.log" & ;;
    esac
    [[ $1 == nothing ]] || watcher=($!)
    sleep 1.5 # past the first discovery, and half way between two reads
    kill -USR1 "$subject_pid"
    sleep "$STALL_SECONDS"
    until (($(wc -l <"$scratch/subject.log") > lines)); do
        kill -0 "$subject_pid"
        sleep 0.1
    done
    stop "${watcher[@]}"
    echo "$1 $(tail -n 1 "$scratch/subject.log")"
}

# stall_ratio NAME: the sleep that it adds to that of the unwatched subject, over the rollup's.
stall_ratio() {
    awk -v name="$1" '{ asleep[$1] = $2 }
        END { print (asleep[name] - asleep["nothing"]) / (asleep["smaps_rollup"] - asleep["nothing"]) }' \
        "$scratch/rows"
}

stall_layout() {
    local name
    subject=(mmap-loop "$1" "${STALL_GIB}G" "$STALL_SECONDS")
    start_subject
    for name in nothing smaps_rollup smaps memrecorder; do
        stall_row "$name"
    done >"$scratch/rows"
    stop_jobs

    printf '  %-14s %12s %9s %10s %9s\n' "$1" 'asleep ms/s' 'worst ms' 'late ms/s' 'worst ms'
    awk '{ printf "    %-12s %12.2f %9.2f %10.2f %9.2f\n", $1, $2, $3, $4, $5 }' "$scratch/rows"
    judge "  intervals not classified" "$(jq '(.duration_seconds | floor) - .recorder.heavy_samples' \
        "$scratch/memrecorder.json")" 0
    if awk "BEGIN { exit !($(stall_ratio smaps) > $STALL_MAX_RATIO) }"; then
        echo "    not judged: on this kernel smaps itself stalls the target"
    else
        judge "  sleep, times that under smaps_rollup" "$(stall_ratio memrecorder)" "$STALL_MAX_RATIO"
    fi
}

bench_stall() {
    has_memory "$STALL_GIB" || return 0
    stall_layout plain
    stall_layout malloc
}
