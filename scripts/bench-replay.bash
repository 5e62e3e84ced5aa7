# The cases `size` and `replay` of scripts/bench, which sets $scratch: see docs/cost.md.
# shellcheck disable=SC2154,SC2034

readonly JVM_WARM_SECONDS=60 DAY_SECONDS=86400
readonly REPLAY_SECONDS=$((${BENCH_REPLAY_DAYS:-7} * DAY_SECONDS))
readonly REPLAY_FORMATS=(text json html svg markdown junit bencher github-benchmark csv perfetto)

case_size() {
    about="a day's recording of a HotSpot server under load, at 1 s"
    needs=javac
    method=bench_size
}

case_replay() {
    about="a week's recording of the same server, replayed beside 'jq -c .'"
    needs=javac
    method=bench_replay
}

# Leaves jvm.jsonl, which both cases share.
record_jvm() {
    [[ ! -e $scratch/jvm.jsonl ]] || return 0
    subject=(java -XX:+UseG1GC -Xmx1g test/subjects/Server.java 256 busy
        $((JVM_WARM_SECONDS + MEASURED_SECONDS + 60)))
    start_subject
    memrecorder --pid "$subject_pid" --interval 1s -o "$scratch/jvm.jsonl" \
        --duration $((JVM_WARM_SECONDS + MEASURED_SECONDS)) 2>/dev/null
    stop "$subject_pid"
}

# lengthen SECONDS: prints jvm.jsonl, with what follows the warm-up repeated to that length. Light
# samples are differences, so each repetition ends with one that takes back their sum.
lengthen() {
    local warm=$((JVM_WARM_SECONDS * 1000000)) undo
    undo=$(jq -rs --argjson warm "$warm" '[.[] | select(.us >= $warm) | .samples[]? | arrays]
        | "\(0 - (map(.[2]) | add // 0)),\(0 - (map(.[3]) | add // 0))"' "$scratch/jvm.jsonl")
    awk -v warm="$warm" -v wanted="$1" -v undo="$undo" '
        match($0, /"us":[0-9]+/) { us = substr($0, RSTART + 5, RLENGTH - 5) + 0 }
        us < warm { print; next }
        {
            n++
            time[n] = us
            head[n] = substr($0, 1, RSTART + 4)
            tail[n] = substr($0, RSTART + RLENGTH)
        }
        END {
            for (shift = 0; time[1] + shift < wanted * 1e6; shift += time[n] - time[1]) {
                for (i = 1; i < n; i++)
                    printf "%s%.0f%s\n", head[i], time[i] + shift, tail[i]
                printf "{\"type\":\"light\",\"us\":%.0f,\"samples\":[[0,0,%s]]}\n",
                    time[n] + shift, undo
            }
            printf "%s%.0f%s\n", head[n], time[1] + shift, tail[n]
        }' "$scratch/jvm.jsonl"
}

# describe_recording FILE: a recorder that skips its work writes little, so that is judged too.
describe_recording() {
    memrecorder report "$1" --format json >"$scratch/report.json"
    jq -r --argjson bytes "$(wc -c <"$1")" '"  \(.duration_seconds / 3600 | round) hours of " +
        "\(.target.runtime) in \($bytes / 1e5 | round / 10) MB; samples: \(.recorder |
        "\(.light_samples) light, \(.heavy_samples) heavy, \(.reused_samples) reused")"' \
        "$scratch/report.json"
    judge "% of seconds without categories" "$(jq '(if .categories.heap then .recorder |
        .heavy_samples + .reused_samples else 0 end) as $samples |
        [100 - 100 * $samples / .duration_seconds, 0] | max' "$scratch/report.json")" 10
}

bench_size() {
    record_jvm
    echo "  extrapolated: $JVM_WARM_SECONDS s of warm-up, and the next $MEASURED_SECONDS s repeated"
    lengthen "$DAY_SECONDS" >"$scratch/day.jsonl"
    describe_recording "$scratch/day.jsonl"
    judge "MB a day" "$(wc -c <"$scratch/day.jsonl" | awk '{ print $1 / 1e6 }')" 50
    rm "$scratch/day.jsonl"
}

# cost_of COMMAND...: its CPU seconds, and its highest RSS in MiB.
cost_of() {
    command time -o "$scratch/cost" -f '%U %S %M' "$@" >/dev/null 2>"$scratch/errors" ||
        { cat "$scratch/errors" >&2 && return 1; }
    awk '{ print $1 + $2, $3 / 1024 }' "$scratch/cost"
}

# replay_row NAME COMMAND...: its cost for a tenth of the time, and for all of it.
replay_row() {
    local tenth whole
    tenth=$(cost_of "${@:2}" "$scratch/tenth.jsonl")
    whole=$(cost_of "${@:2}" "$scratch/whole.jsonl")
    echo "$1 $tenth $whole" >>"$scratch/rows"
}

bench_replay() {
    local format
    record_jvm
    lengthen $((REPLAY_SECONDS / 10)) >"$scratch/tenth.jsonl"
    lengthen "$REPLAY_SECONDS" >"$scratch/whole.jsonl"
    describe_recording "$scratch/whole.jsonl"

    : >"$scratch/rows"
    replay_row jq jq -c .
    for format in "${REPLAY_FORMATS[@]}"; do
        replay_row "$format" memrecorder report --format "$format"
    done
    rm "$scratch/tenth.jsonl" "$scratch/whole.jsonl"

    printf '  %-16s %7s %6s %10s %8s %12s\n' '' 'CPU s' 'x jq' 'x a tenth' 'RSS MiB' 'for a tenth'
    awk 'NR == 1 { jq = $4 }
        { printf "  %-16s %7.2f %6.2f %10.1f %8.1f %12.1f\n", $1, $4, $4 / jq, $4 / $2, $5, $3 }' \
        "$scratch/rows"
    judge "the slowest format's CPU, times jq's" "$(awk 'NR == 1 { jq = $4; next }
        $4 > most { most = $4 } END { print most / jq }' "$scratch/rows")" 2
    judge "all formats' CPU, times a tenth's" \
        "$(awk 'NR > 1 { tenth += $2; whole += $4 } END { print whole / tenth }' "$scratch/rows")" 11
    judge "the largest format's MiB" \
        "$(awk 'NR > 1 && $5 > most { most = $5 } END { print most }' "$scratch/rows")" 32
}
