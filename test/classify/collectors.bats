#!/usr/bin/env bats
# One JDK under each collector, judged by NMT and jstat. scripts/matrix runs this for many JDKs.

# bats file_tags=slow

load ../helpers
load ../recorder
load ../hotspot

CATEGORIES='["heap", "code_cache", "class_segments", "shared_classes", "gc_data", "thread_stacks"]'

setup() {
    common_setup
    need_jdk
    need_memory_access
}

start_collector() {
    # A full collection uses every table.
    start_tracked_jvm -XX:+UnlockExperimentalVMOptions "-XX:+Use$1GC" -Xmx1g -Dcollect=true "${@:2}"
}

# start_loaders idle|churn
start_loaders() {
    need_class Loaders
    start_subject java -XX:NativeMemoryTracking=detail -Xmx1g Loaders \
        "$CLASSPATH/Server.class" 12000 "$1"
}

# Each category is within 1% or 0.5 MiB of NMT's ranges, and 99% of the process has a name.
assert_matches_nmt() {
    # Java 11 does not tell NMT of ZGC's mark stacks.
    gojq --slurpfile nmt nmt.json --argjson jdk "$JDK" --argjson names "$CATEGORIES" '
        (.counters.heap_real != null and $jdk == 11) as $unreported
        | ([.ranges[] | select($unreported and .label == "mark stack").rss_bytes] | add // 0) as $stacks
        | .categories as $ours
        | {rss: .totals.rss_bytes, unknown: ($ours.unknown.rss_bytes // 0),
           errors: [$names[] | {name: ., nmt: ($nmt[0][.] // 0),
               ours: (($ours[.].rss_bytes // 0) - if . == "gc_data" then $stacks else 0 end)}
               | .error = (.ours - .nmt | fabs)]}' snapshot.json >errors.json
    assert_json errors.json '.errors | all(.error <= ([.nmt / 100, MiB / 2] | max))' \
        '.unknown <= .rss / 100'
    assert_nothing_contradicts_nmt
}

print_row() {
    [[ -n ${MATRIX-} ]] || return 0
    {
        echo "# | JDK | Case | RSS, MiB | Unknown | Largest difference from NMT |"
        json errors.json "(.errors | max_by(.error)) as \$worst
            | \"# | $(java -version 2>&1 | sed -nE '1s/^[^"]*"([^"-]*).*/\1/p') | $1\"
            + \" | \(.rss / MiB | round) | \(.unknown / .rss * 10000 | round / 100)%\"
            + \" | \(\$worst.error / KiB | round) KiB, \(\$worst.name) |\""
    } >&3
}

check_collector() {
    start_collector "$@"
    snapshot_beside_nmt
    assert_matches_nmt
    print_row "${*/-XX:/}"
}

# nmt_malloc TAG: the bytes that summary.nmt gives for its malloc and its arenas.
nmt_malloc() {
    awk -v tag="$1" '
        /^-/ { inside = $0 ~ "^- +" tag " \\(" }
        inside && match($0, /\((malloc|arena)=[0-9]+/) {
            split(substr($0, RSTART, RLENGTH), pair, "=")
            sum += pair[2]
        }
        END { print sum * 1024 }' summary.nmt
}

@test "G1, and its counters are what jstat and NMT say" {
    check_collector G1

    run -0 memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    jcmd "$SUBJECT" VM.native_memory summary >summary.nmt
    jstat -J-Xint -gc "$SUBJECT" | gojq -Rn '[inputs | [splits(" +") | select(. != "")]] | transpose
        | map({(.[0]): (.[1] | tonumber? * 1024 // 0)}) | add' >jstat.json
    assert_near snapshot.json .counters.heap_used.bytes \
        "$(json jstat.json '.S0U + .S1U + .EU + .OU')" 2%
    assert_near snapshot.json .counters.metaspace_used.bytes "$(json jstat.json .MU)" 2%
    assert_json snapshot.json '.counters.heap_used.category == "heap"'

    local tag
    for tag in Class Code GC Symbol; do
        assert_near snapshot.json ".counters[\"nmt.${tag,,}\"].bytes" "$(nmt_malloc "$tag")" \
            '64 * KiB'
    done
    assert_json snapshot.json '.counters["nmt.symbol"].bytes > 512 * KiB'
    # Before JDK 23, JIT data lies in the code cache.
    ((JDK < 23)) || assert_json snapshot.json \
        ".counters.jit_data_allocated.bytes / $(nmt_malloc Code) | . > 0.4 and . <= 1"
}

@test "Serial" {
    check_collector Serial
}

@test "Parallel" {
    check_collector Parallel
}

@test "Shenandoah" {
    check_collector Shenandoah
}

@test "ZGC: the heap's real size is given, with a warning where RSS overstates it" {
    check_collector Z
    local descriptor
    descriptor=$(find "/proc/$SUBJECT/fd" -lname '*java_heap*')
    if ((EUID == 0)); then
        assert_near snapshot.json .counters.heap_real.bytes "$(stat -Lc '%b * %B' "$descriptor")" 1%
    else
        assert_json snapshot.json '.counters.heap_real.bytes == null'
    fi
    if ((JDK < 23)); then
        assert_json snapshot.json '.categories.heap | .rss_bytes > 1.5 * .pss_bytes'
        assert_warning snapshot.json zgc_multi_mapped
    else
        refute_warning snapshot.json zgc_multi_mapped
    fi
}

@test "generational ZGC, where it is an option" {
    ((JDK < 23)) || skip "JDK $JDK has no other ZGC"
    check_collector Z -XX:+ZGenerational
    refute_warning snapshot.json zgc_multi_mapped
}

@test "a JVM that has unloaded classes agrees with NMT" {
    start_loaders idle
    snapshot_beside_nmt
    assert_json nmt.json '.class_segments > 30 * MiB'
    assert_matches_nmt
    print_row "unloaded classes"
}

@test "a JVM that is stopped under load agrees with NMT" {
    start_subject java -XX:NativeMemoryTracking=detail -Xmx1g Server 64 busy
    nmt_ranges >nmt.ranges
    kill -STOP "$SUBJECT" # in the middle of its work, so that both count the same pages
    wait_until snapshot_at_rest
    assert_matches_nmt
    print_row "stopped under load"
}

await_walks() {
    await_report '.recorder.heavy_samples > 0'
    await_report ".recorder.heavy_samples >= $(json so-far.json .recorder.heavy_samples) + $1"
}

@test "while classes come and go, a recording names 99%" {
    start_loaders churn
    attach --detail full --interval 50ms --cpu-budget 100%
    # A walk that is preempted sees parts of several states, so exact checks need the JVM stopped.
    for _ in {1..3}; do
        await_walks 2
        kill -STOP "$SUBJECT"
        await_walks 3
        assert_json so-far.json '(.categories.unknown.rss.last_bytes // 0) <= .footprint.rss.last_bytes / 100'
        kill -CONT "$SUBJECT"
    done
    interrupt
    assert_json report.json '.categories.class_segments.rss.p50_bytes > 30 * MiB' \
        '(.categories.unknown.rss.p50_bytes // 0) <= .footprint.rss.p50_bytes / 100'
}

@test "a JVM that is starting is picked up as it grows" {
    launch --interval 20ms --cpu-budget 100% -- \
        actor ready wait exec java -XX:+UseG1GC Server 64 idle
    await_report '.categories != null'
    advance
    await port
    await_report '.categories.heap.rss.last_bytes > 64 * MiB'
    assert_json so-far.json '.target.runtime == "hotspot"' '.categories.heap.rss.first_bytes < 8 * MiB' \
        '.categories | [.code_cache, .class_segments, .gc_data] | all(.rss.last_bytes > 0)' \
        '(.categories.unknown.rss.last_bytes // 0) <= .footprint.rss.last_bytes / 100'
    refute_warning so-far.json hotspot_unreadable
}

@test "without performance counters the used heap is null, and without NMT it has no counters" {
    start_subject java -XX:-UsePerfData Server 64 idle
    run -0 memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    assert_json snapshot.json '.counters.heap_used | has("bytes") and .bytes == null' \
        '.counters.metaspace_used.bytes > MiB' '.counters | keys | all(startswith("nmt.") | not)'
}

@test "with a stripped libjvm.so it degrades, and says so" {
    need strip
    local home library
    home=$(java -XshowSettings:properties -version 2>&1 | sed -n 's/^ *java.home = //p')
    cp -rs "$home" jdk
    library=$(find jdk -path '*/server/libjvm.so')
    rm "$library" jdk/bin/java
    cp "$home/bin/java" jdk/bin
    strip -o "$library" "$home/${library#jdk/}"
    # The launcher finds its home from this library's real path.
    find jdk -name libjli.so -exec sh -c 'cp --remove-destination "$(readlink "$1")" "$1"' - {} \;
    start_subject jdk/bin/java -XX:NativeMemoryTracking=detail -XX:+UseG1GC Server 64 idle
    snapshot_beside_nmt
    assert_warning snapshot.json hotspot_stripped
    assert_agrees_with_nmt heap code_cache
    assert_nothing_contradicts_nmt
    ((JDK < 17)) || assert_agrees_with_nmt class_segments
}

@test "garbage in its tables neither crashes nor hangs us" {
    start_collector G1
    kill -STOP "$SUBJECT"
    local one_in seed=0
    for one_in in 3000 1000 300 300 100 100 30 10 2; do
        corrupt_memory "$SUBJECT" "$((++seed))" "$one_in"
        run -0 memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
        assert_sound_snapshot snapshot.json
    done
    assert_warning snapshot.json hotspot_unreadable
}
