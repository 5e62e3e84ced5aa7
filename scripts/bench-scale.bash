# The cases `scale` and `cpu_budget` of scripts/bench, which sets $scratch: see docs/cost.md.
# shellcheck disable=SC2034,SC2154

readonly SCALE_SECONDS=$(((2 * MEASURED_SECONDS + 2) / 3))
readonly SCALE_BUDGET_PERCENT=10 # memrecorder's default
readonly SCALE_MAX_GROWTH=6      # for four times the size: linear is 4, and quadratic 16
read -ra SCALE_SHAPES <<<"${BENCH_SHAPES:-mappings threads tree resident reserved no_scan}"

case_scale() {
    about='very large targets, at a quarter of their size and at all of it'
    method=bench_scale
}

# A shape takes its size in quarters. It sets `steps` for the actor, and `known`: a category, the
# KiB that it holds, and by how many it may be more. Each also has 1 MiB of `unknown` that changes.

shape_mappings() {
    about="$((15000 * $1)) mappings"
    steps=("mappings=$((15000 * $1))")
    known=(unknown $((15000 * $1 * page_kib)) 1280)
}

# libc and the thread's own frames touch a few more pages of a stack.
shape_threads() {
    about="$((500 * $1)) threads"
    steps=("threads=$((500 * $1))")
    known=(thread_stacks $((500 * $1 * 64)) $((500 * $1 * 3 * page_kib)))
}

# They share their pages, so that a change in one has all of them walked.
shape_tree() {
    about="$((125 * $1)) processes"
    steps=(anon=4M "fork=$((125 * $1 - 1))")
    known=(unknown $((125 * $1 * 4096)) $((1024 + 125 * $1 * 8 * page_kib)))
}

shape_resident() {
    about="$((4 * $1)) GiB resident"
    steps=("anon=$((4 * $1))G")
    known=(unknown $((4 * $1 << 20)) 1280)
}

# Half of it is malloc's, with a header and four more pages in each GiB.
shape_reserved() {
    local part=$((64 * $1))G
    about="$((256 * $1)) GiB reserved"
    steps=("scattered=$part" "vast=$part" "scattered=$part" "vast=$part")
    known=(malloc_large $((128 * $1 * 5 * page_kib)) 0)
}

shape_no_scan() {
    about="$((256 * $1)) GiB, no scan"
    steps=(large=4M "scattered=$((256 * $1))G" large=4M)
    known=(malloc_large $((2 * (4096 + page_kib))) 0)
    prefix=(refuse pagemap-scan)
}

# scale_record NAME OPTION...: starts a recorder, whose pid is then in $!.
scale_record() {
    rm -f "$scratch/$1".*
    "${prefix[@]}" memrecorder --pid "$subject_pid" -o "$scratch/$1.jsonl" --json "$scratch/$1.json" \
        "${@:2}" 2>"$scratch/$1.log" &
}

# scale_has_walked NAME COUNT
scale_has_walked() {
    local report
    report=$(memrecorder report "$scratch/$1.jsonl" --format json 2>/dev/null) &&
        jq -e ".recorder.heavy_samples >= $2" <<<"$report" >/dev/null
}

# The CPU milliseconds of a command, at best.
scale_time() {
    local TIMEFORMAT='%3U %3S'
    for _ in 1 2 3; do
        { time "${prefix[@]}" "$@" >/dev/null 2>&1; } 2>&1
    done | awk '{ print 1000 * ($1 + $2) }' | sort -n | head -n 1
}

# Prints the CPU for each walk with no budget in the way, own memory, and the CPU of a snapshot.
scale_costs() {
    local recorder mib
    scale_record costs --cpu-budget 100%
    recorder=$!
    until scale_has_walked costs 3; do
        kill -0 "$recorder"
        sleep 0.5
    done
    mib=$(awk '$1 == "VmHWM:" { print $2 / 1024 }' "/proc/$recorder/status")
    stop "$recorder"
    echo "$(jq '.recorder | 1000 * .cpu_seconds / .heavy_samples' "$scratch/costs.json") $mib" \
        "$(scale_time memrecorder snapshot --pid "$subject_pid")"
}

scale_start() {
    "shape_$1" "$2"
    subject=(actor "${steps[@]}" ready churn=1M)
    start_subject
}

scale_row() {
    printf '  %-22s %12.1f %9.1f %12.1f\n' "$about" "$@"
}

# How far the recording's last figure lies outside what the subject is known to hold, in KiB.
scale_error() {
    jq --arg name "${known[0]}" --argjson low "${known[1]}" --argjson slack "${known[2]}" '
        (.categories[$name].rss.last_bytes // 0) / 1024 | [$low - ., . - $low - $slack, 0] | max' \
        "$scratch/report.json"
}

scale_shape() {
    local steps known prefix=() quarter whole recorder i
    local names=('CPU of a sample' 'own memory' 'CPU of a snapshot')

    scale_start "$1" 1
    scale_costs >"$scratch/row"
    read -ra quarter <"$scratch/row"
    scale_row "${quarter[@]}"
    stop_jobs

    scale_start "$1" 4
    scale_record report --duration "$SCALE_SECONDS"
    recorder=$!
    scale_costs >"$scratch/row"
    read -ra whole <"$scratch/row"
    wait "$recorder"
    scale_row "${whole[@]}"
    stop_jobs

    judge "  KiB of error in ${known[0]}" "$(scale_error)" 0
    judge "  CPU in $SCALE_SECONDS s, with $(jq .recorder.heavy_samples "$scratch/report.json") walks, %" \
        "$(jq '100 * .recorder.cpu_seconds / .duration_seconds' "$scratch/report.json")" \
        "$SCALE_BUDGET_PERCENT"
    for i in "${!names[@]}"; do
        judge "  growth in ${names[i]}" "$(awk "BEGIN { print ${whole[i]} / ${quarter[i]} }")" \
            "$SCALE_MAX_GROWTH"
    done
}

bench_scale() {
    local shape page_kib=$(($(getconf PAGESIZE) / 1024))
    printf '  %-22s %12s %9s %12s\n' '' 'sample ms' 'own MiB' 'snapshot ms'
    for shape in "${SCALE_SHAPES[@]}"; do
        if [[ $shape != resident ]] || has_memory 16; then
            scale_shape "$shape"
        fi
    done
}

case_cpu_budget() {
    about='all the CPU time of a recording, from exec to exit, against its --cpu-budget'
    method=bench_cpu_budget
}

# cpu_budget_run PERCENT OPTION...: records the subject, and judges what getrusage says of it.
cpu_budget_run() {
    local TIMEFORMAT='%3U %3S %3R' times
    start_subject
    times=$({ time memrecorder --pid "$subject_pid" --cpu-budget "$1%" "${@:2}" \
        --duration "$MEASURED_SECONDS" --json "$scratch/report.json" 2>/dev/null; } 2>&1)
    stop_jobs
    judge "$about, with $(jq -r '"\(.recorder.heavy_samples) walks and " +
        "\((.disclaim.paged_out_bytes // 0) / 1048576 | round) MiB paged out"' \
        "$scratch/report.json"), %" "$(awk '{ print 100 * ($1 + $2) / $3 }' <<<"$times")" "$1"
}

bench_cpu_budget() {
    about='500 processes'
    subject=(actor anon=4M fork=499 ready churn=1M)
    cpu_budget_run "$SCALE_BUDGET_PERCENT"
    about='the same at an interval of 100 ms'
    cpu_budget_run "$SCALE_BUDGET_PERCENT" --interval 100ms

    about='disclaim of 10,000 mappings'
    subject=(actor mappings=10000 ready churn=1M)
    cpu_budget_run 1 --disclaim all --disclaim-every 200ms

    # The file is in the build folder, since /tmp may be a tmpfs, whose pages need swap.
    about='disclaim of a file of 512 MiB'
    subject=(hot_and_cold 512M scattered "file=$BUILD/bench-disclaim.data")
    cpu_budget_run 1 --disclaim mapped_files --disclaim-every 1s
    rm -f "$BUILD/bench-disclaim.data"
}
