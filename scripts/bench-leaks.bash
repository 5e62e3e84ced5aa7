# The case `leaks` of scripts/bench, which sources this file: whether `leaks --stacks` names a leak
# of 1 MiB/s among a hundred times as much churn, and what the process loses to it.
# shellcheck disable=SC2154,SC2034 # scratch, subject and subject_pid are scripts/bench's

readonly LEAK_SECONDS=$((2 * MEASURED_SECONDS)) LOSS_MAX=2 SERVICES=test/subjects/leaks
readonly LOOP_TURNS=$(((MEASURED_SECONDS + 4) / 5)) TURN_SECONDS=12

# The status is 1 if there is a suspect.
look_for_leaks() {
    memrecorder leaks --pid "$subject_pid" --stacks --duration "$1s" --json "$scratch/leaks.json" \
        >/dev/null || (($? == 1))
}

# run_loop plain|leaks|heaptrack LOOP SECONDS: prints rounds a second, and the percentage stalled.
run_loop() {
    subject=(leak-loop "$2" "$3")
    [[ $1 != heaptrack ]] || subject=(become heaptrack "${subject[@]}")
    start_subject
    [[ $1 != leaks ]] || look_for_leaks "$3"
    wait "$subject_pid"
    sed -n 's/^result //p' "$scratch/subject.log"
}

# least_disturbed FILE: the highest rate of its turns, and their least stall.
least_disturbed() {
    awk 'NR == 1 || $1 > rate { rate = $1 } NR == 1 || $2 < stall { stall = $2 } END { print rate, stall }' "$1"
}

bench_leak_loop() {
    local plain watched other turn mode
    for ((turn = 0; turn < LOOP_TURNS; turn++)); do
        for mode in plain leaks; do
            run_loop $mode "$1" "$TURN_SECONDS" >>"$scratch/$1-$mode"
        done
    done
    read -ra plain < <(least_disturbed "$scratch/$1-plain")
    read -ra watched < <(least_disturbed "$scratch/$1-leaks")
    printf '  %-18s %16s %12s %10s\n' "a loop of $1" 'rounds a second' 'times plain' stalled
    printf '  %-18s %16d %12.2f %9.2f%%\n' plain "${plain[0]}" 1 "${plain[1]}" \
        'leaks --stacks' "${watched[0]}" "$(ratio "${plain[0]}" "${watched[0]}")" "${watched[1]}"
    if [[ $1 == malloc ]] && command -v heaptrack >/dev/null; then
        read -ra other < <(run_loop heaptrack "$1" 5 2>/dev/null)
        printf '  %-18s %16d %12.2f\n' heaptrack "${other[0]}" "$(ratio "${plain[0]}" "${other[0]}")"
    fi
    judge "stalled beyond plain, %" "$(awk "BEGIN { print ${watched[1]} - ${plain[1]} }")" "$LOSS_MAX"
    # Breakpoints that were never set would be cheap.
    judge_first_stack leak
}

# judge_first_stack FUNCTION
judge_first_stack() {
    jq -r '.suspects[0] as $first | "  first of \(.suspects | length): \($first.block_bytes) bytes, " +
        "type \($first.type), \($first.growth_bytes_per_second // 0 | round) B/s; " +
        "\($first.sites[0] | "\(.kept_blocks) of \(.sampled_blocks)") samples kept; " +
        "\(.breakpoints.hits) hits, in \(.duration_seconds | round) s"' "$scratch/leaks.json"
    judge "first stacks without $1" "$(jq --arg name "$1" \
        'if any(.suspects[0].stack[]?.function; contains($name)) then 0 else 1 end' "$scratch/leaks.json")" 0
}

# bench_service FUNCTION COMMAND...: the command takes the leak's MiB a second as a last argument.
bench_service() {
    local rate
    for rate in 1 0; do
        subject=("${@:2}" "$rate")
        start_subject
        look_for_leaks "$LEAK_SECONDS"
        stop "$subject_pid"
        ((rate == 0)) || judge_first_stack "$1"
    done
    judge "suspects without the leak" "$(jq '.suspects | length' "$scratch/leaks.json")" 0
}

bench_leaks() {
    local python
    bench_leak_loop malloc
    bench_leak_loop switch

    printf '\n  a C++ server\n'
    if c++ -O2 -g -pthread -o "$scratch/server" "$SERVICES/server.cc" 2>/dev/null; then
        bench_service open_session "$scratch/server"
    else
        echo "  skipped: needs c++"
    fi

    printf '\n  a JVM with a JNI leak\n'
    if javac -d "$scratch" "$SERVICES/Service.java" 2>/dev/null; then
        cc -O2 -g -shared -fPIC -o "$scratch/libservice.so" "$SERVICES/service.c"
        bench_service openSession java -cp "$scratch" Service "$scratch/libservice.so"
    else
        echo "  skipped: needs javac"
    fi

    printf '\n  a Python service with numpy\n'
    for python in "${PYTHON:-python3}" /usr/bin/python3; do
        "$python" -c 'import numpy' 2>/dev/null || continue
        bench_service open_session "$python" "$SERVICES/service.py"
        return
    done
    echo "  skipped: needs numpy"
}
