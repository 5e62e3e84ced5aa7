# The case `allocators` of scripts/bench, which sets $scratch: see docs/cost.md.
# shellcheck disable=SC2034,SC2154

readonly ALLOCATORS=(glibc jemalloc tcmalloc mimalloc) # the first is the yardstick
declare -rA ALLOCATOR_LIBRARY=([glibc]='' [jemalloc]=${JEMALLOC:-libjemalloc.so.2}
    [tcmalloc]=${TCMALLOC:-libtcmalloc_minimal.so.4} [mimalloc]=${MIMALLOC:-libmimalloc.so.2})
# A snapshot also counts each of jemalloc's extents, and reads megabytes of tcmalloc's page map.
declare -rA ALLOCATOR_MAX_RATIO=([jemalloc]=2 [tcmalloc]=2 [mimalloc]=1.25)
readonly ALLOCATOR_MIB=130 ALLOCATOR_TURNS=5 ALLOCATOR_SNAPSHOTS=5
readonly ALLOCATOR_SHAPES=('100 1' '4096 1' '13000 16' '1048576 5') # bytes in a block, and threads

case_allocators() {
    about="a snapshot of $ALLOCATOR_MIB MiB of blocks under each allocator"
    method=bench_allocators
}

# allocators_time PID: the mean CPU milliseconds of a few snapshots, since `time` counts whole ones.
allocators_time() {
    local TIMEFORMAT='%3U %3S' i
    {
        time for ((i = 0; i < ALLOCATOR_SNAPSHOTS; i++)); do
            "${prefix[@]}" memrecorder snapshot --pid "$1" >/dev/null 2>&1
        done
    } 2>&1 | awk -v count="$ALLOCATOR_SNAPSHOTS" '{ print 1000 * ($1 + $2) / count }'
}

# allocators_check NAME PID: a snapshot that missed the allocator would be cheap.
allocators_check() {
    "${prefix[@]}" memrecorder snapshot --pid "$2" --json - |
        jq --arg name "$1" --argjson mib "$ALLOCATOR_MIB" '
            ([.categories | to_entries[] | select(.key | startswith("malloc")).value.rss_bytes] |
                add // 0) as $found |
            if .malloc.allocator == $name then [$mib - $found / 1048576, 0] | max else $mib end' \
            >>"$scratch/allocators-missing"
}

# allocators_row TITLE: times the subjects by turns, and prints the best time of each.
allocators_row() {
    local name turn
    local -A best
    for ((turn = 0; turn < ALLOCATOR_TURNS; turn++)); do
        for name in "${names[@]}"; do
            echo "$name $(allocators_time "${pids[$name]}")"
        done
    done >"$scratch/allocators-times"
    printf '  %-26s' "$1"
    for name in "${names[@]}"; do
        allocators_check "$name" "${pids[$name]}"
        best[$name]=$(awk -v name="$name" '$1 == name { print $2 }' "$scratch/allocators-times" |
            sort -n | head -n 1)
        awk "BEGIN { print ${best[$name]} / ${best[glibc]} }" >>"$scratch/allocators-$name"
        printf ' %7.1f (%.2f)' "${best[$name]}" "$(tail -n 1 "$scratch/allocators-$name")"
    done
    echo
}

# allocators_shape BYTES THREADS
allocators_shape() {
    local name prefix=()
    local -A pids
    for name in "${names[@]}"; do
        subject=(env "LD_PRELOAD=${ALLOCATOR_LIBRARY[$name]}" hold-blocks "$ALLOCATOR_MIB" "$@")
        start_subject
        pids[$name]=$subject_pid
    done
    allocators_row "$1 bytes, $2 at once"
    prefix=(refuse pagemap-scan)
    allocators_row '  without PAGEMAP_SCAN'
    stop_jobs
}

bench_allocators() {
    local name names=() shape
    for name in "${ALLOCATORS[@]}"; do
        if [[ -z $(env "LD_PRELOAD=${ALLOCATOR_LIBRARY[$name]}" true 2>&1) ]]; then
            names+=("$name")
        else
            echo "  $name is skipped: needs ${ALLOCATOR_LIBRARY[$name]}"
        fi
    done
    printf '  %-26s' 'CPU ms'
    printf ' %14s' "${names[@]}"
    echo
    for shape in "${ALLOCATOR_SHAPES[@]}"; do
        allocators_shape "${shape% *}" "${shape#* }"
    done
    judge 'MiB of blocks not found' "$(sort -g "$scratch/allocators-missing" | tail -n 1)" 1
    for name in "${names[@]:1}"; do
        judge "$name, times glibc" "$(sort -n "$scratch/allocators-$name" | tail -n 1)" \
            "${ALLOCATOR_MAX_RATIO[$name]}"
    done
}
