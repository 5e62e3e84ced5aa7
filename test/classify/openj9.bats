#!/usr/bin/env bats
# A real OpenJ9, the JDK in OPENJ9_HOME, judged by a javacore of the same process.

load ../helpers
load ../recorder
load ../openj9

# The VM drops a signal that comes while it is still busy with the last one.
dump_began() {
    [[ -e javacore.txt ]] && return
    ((SECONDS < ASKED_AT + 3)) || { kill -QUIT "$SUBJECT" && ASKED_AT=$SECONDS; }
    return 1
}

dump_ended() {
    (($(grep -c 'Processed dump event' "$FACTS") == $(grep -c 'Processing dump event' "$FACTS")))
}

take_javacore() {
    rm -f javacore.txt
    ASKED_AT=-3
    wait_until dump_began
    wait_until dump_ended
}

# A line "CATEGORY START-END" for each range that the javacore locates. A type's digits hold these
# bits: 0x40, the segment has memory of its own; 0x800000 and 0x1000000, it is the JIT's.
javacore_ranges() {
    awk 'function put(name, from, to) { print name, substr(from, 3) "-" substr(to, 3) }
        $1 ~ /^1STHEAP(REGION|SPACE|EXT)$/ && $3 ~ /^0x/ { put("heap", $3, $4) }
        $1 == "1STHEAPREGION" && /Nursery/ { put("nursery", $3, $4) }
        $1 == "1STSEGTYPE" { list = $2 $3 }
        $1 == "1STSEGMENT" {
            if (list == "JITCode") put("code_cache", $3, $5)
            if (list == "JITData" || (list == "InternalMemory" && $6 ~ /^0x.(1|.8)/))
                put("jit_data", $3, $5)
            if (list == "ClassMemory" && $6 ~ /[4-7C-F].$/) put("class_segments", $3, $5)
        }
        $1 == "2SCLTEXTRCS" { cache = $NF }
        $1 == "2SCLTEXTCEA" { put("shared_classes", cache, $NF) }
        $1 == "3XMTHREADINFO2" { split($0, part, /[:,]/); put("stacks", part[2], part[4]) }
        ' javacore.txt | sort -u
}

# `resident` counts whole pages, so each range goes in as its whole pages and its two ends, and an
# end counts for its own bytes if its page is there.
count_by_byte() {
    jq -Rr --argjson page "$(getconf PAGESIZE)" '
        def number: ascii_downcase | explode
            | reduce .[] as $c (0; . * 16 + $c - if $c > 57 then 87 else 48 end);
        def hex: [while(. > 0; . / 16 | floor) | . - 16 * (. / 16 | floor)
            | . + if . > 9 then 87 else 48 end] | reverse | implode;
        split("[ -]"; null) | .[0] as $name | (.[1:] | map(number)) as [$from, $to]
        | ([($from / $page | ceil) * $page, $to] | min) as $low
        | ([($to / $page | floor) * $page, $low] | max) as $high
        | [$from, $low], [$low, $high], [$high, $to] | select(.[0] < .[1])
        | "\($name):\(.[1] - .[0]) \(.[0] | hex)-\(.[1] | hex)"' |
        resident "$SUBJECT" | jq -Rn '[inputs | split("[ :]"; null)] | group_by(.[0])
            | map({(.[0][0]): map([.[1, 3] | tonumber] | min) | add}) | add'
}

# NATIVEMEMINFO, by our counters' names: "3MEMUSER |  +--JIT Data Cache: 8,388,608 bytes / ...".
javacore_counters() {
    awk '/^[0-9]MEMUSER.* bytes/ {
        depth = substr($1, 1, 1)
        split($0, part, /: | bytes/)
        name = tolower(part[1])
        sub(/.*\+--/, "", name)
        gsub(/[^a-z0-9]+/, "_", name)
        sub(/_$/, "", name)
        gsub(/,/, "", part[2])
        path[depth] = depth == 1 ? "openj9" : path[depth - 1] "." name
        printf "{\"%s\": %s}\n", depth == 1 ? "openj9.total" : path[depth], part[2]
    }' javacore.txt | jq -s add
}

# Whether the lists are the same in a javacore before the snapshot and in one after it. The VM
# stands still for the snapshot and the count, so that they see the same pages.
snapshot_between_javacores() {
    take_javacore
    javacore_ranges >before.ranges
    kill -STOP "$SUBJECT"
    snapshot
    count_by_byte <before.ranges >expected.json
    kill -CONT "$SUBJECT"
    take_javacore
    javacore_ranges | diff before.ranges - >moved || ! grep -qE '^. (heap|jit_data)' moved
}

# assert_agrees FILTER NAME: to 3%, or 0.5 MiB.
assert_agrees() {
    local expected
    expected=$(json expected.json ".$2 // 0")
    echo "$2: $(json snapshot.json "$1") of $expected"
    assert_near snapshot.json "$1" "$expected" "[$expected * 0.03, MiB / 2] | max"
}

assert_agrees_with_javacore() {
    local category
    wait_until snapshot_between_javacores
    assert_sound_snapshot snapshot.json
    assert_json expected.json '.heap >= 64 * MiB' '[.code_cache, .jit_data, .class_segments] | min > 0'
    for category in heap code_cache jit_data class_segments shared_classes; do
        assert_agrees ".categories.$category.rss_bytes // 0" "$category"
    done
    assert_agrees '[.ranges[] | select(.label == "nursery").rss_bytes] | add // 0' nursery
    assert_agrees '[.ranges[] | select(.category == "thread_stacks" and .label != "Java stacks")
        .rss_bytes] | add' stacks
    echo "unknown: $(json snapshot.json '(.categories.unknown.rss_bytes // 0) / .totals.rss_bytes')"
    assert_json snapshot.json '.target.runtime == "openj9" and .warnings == []' \
        '(.categories.unknown.rss_bytes // 0) <= 0.02 * .totals.rss_bytes' \
        'any(.ranges[]; .label == "mark map")' 'any(.ranges[]; .label == "Java stacks")'
}

# At higher levels the JIT goes on for a long time, and its segments come and go.
check_vm() {
    start_vm -Xjit:optLevel=cold "$@" Server 64 idle
    assert_agrees_with_javacore
}

@test "gencon agrees with a javacore" {
    check_vm -Xgcpolicy:gencon
    assert_json expected.json '.nursery > 0'
}

@test "gencon agrees with a javacore, with full references and a shared cache" {
    check_vm -Xgcpolicy:gencon -Xnocompressedrefs "-Xshareclasses:cacheDir=$SCRATCH"
    assert_json expected.json '.shared_classes > MiB'
}

@test "balanced agrees with a javacore, with a shared cache" {
    check_vm -Xgcpolicy:balanced "-Xshareclasses:cacheDir=$SCRATCH"
}

@test "balanced agrees with a javacore, with full references" {
    check_vm -Xgcpolicy:balanced -Xnocompressedrefs
}

@test "optthruput agrees with a javacore, with a shared cache" {
    check_vm -Xgcpolicy:optthruput "-Xshareclasses:cacheDir=$SCRATCH"
}

@test "optthruput agrees with a javacore, with full references" {
    check_vm -Xgcpolicy:optthruput -Xnocompressedrefs
}

@test "a VM under load agrees with a javacore" {
    start_vm -Xjit:optLevel=cold Server 64 busy
    assert_agrees_with_javacore
}

@test "while the JIT is busy, little is unknown, and the report fits a screen" {
    start_vm -Xjit:count=20 Server 64 busy
    attach --detail full
    await_report '.recorder.heavy_samples >= 40'
    interrupt
    assert_json report.json '.target.runtime == "openj9"' \
        '.categories.jit_data.rss.peak_bytes > 8 * MiB' \
        '.categories.unknown.rss.mean_bytes <= 0.02 * .footprint.rss.mean_bytes' \
        '.counters."openj9.jit".stats.mean_bytes > 0'
    refute_warning report.json openj9_incomplete
    # The row for huge pages comes on top, and only some hosts have it.
    (($(sed '/^huge_pages /d; /^Samples:/q' summary.txt | wc -l) <= 23))
}

@test "a VM that is launched is found once it has started" {
    run -0 memrecorder --interval 100ms --cpu-budget 100% --json report.json -- \
        java -Xshareclasses:none Server 64 busy 2
    assert_json report.json '.categories.heap.rss.peak_bytes > 64 * MiB' \
        '.categories.class_segments.rss.peak_bytes > MiB' \
        '.counters.malloc_by_vm.stats.peak_bytes < 64 * MiB' \
        'all(.warnings[]; .code | startswith("openj9") | not)'
}

# Writing a javacore takes some memory itself.
@test "the counters are those of NATIVEMEMINFO" {
    start_vm -Xint "-Xshareclasses:cacheDir=$SCRATCH" Server 16 idle
    take_javacore
    take_javacore
    snapshot
    assert_json snapshot.json "$(javacore_counters) as \$theirs | .counters as \$ours
        | (\$theirs | length > 15) and all(\$theirs | to_entries[];
            (\$ours[.key].bytes - .value | fabs) <= 256 * KiB)" \
        '.counters | ."openj9.vm.classes".category == "class_segments" and
            ."openj9.vm.classes.shared_class_cache".category == "shared_classes"'
}

# sizes_of LABEL: prints a line for each of its ranges in the snapshot, with the size and the access.
sizes_of() {
    local start end span access
    json snapshot.json ".ranges[] | select(.label == \"$1\") | \"\(.start) \(.end)\"" |
        while read -r start end; do
            while read -r span access _; do
                ((start >= 16#${span#*-})) || break
            done <"/proc/$SUBJECT/maps"
            echo "{\"bytes\": $((end - start)), \"access\": \"$access\"}"
        done | gojq -s .
}

# assert_table LABEL HEAP-BYTES-A-BYTE COUNT: the VM reserves a table for the largest heap, and
# commits the part that covers the present one, which the javacore gives.
assert_table() {
    local committed
    committed=$(awk '$1 == "1STHEAPTOTAL" { print $4 }' javacore.txt)
    sizes_of "$1" >table.json
    assert_json table.json "(map(.bytes) | add) == 512 * MiB / $2 * $3"
    assert_near table.json 'map(select(.access == "rw-p").bytes) | add' "$committed / $2 * $3" \
        "2 * $(getconf PAGESIZE) * $3"
}

# check_tables MARK-MAPS FLAG...: a card has 512 bytes, and a mark map has a bit for each word.
check_tables() {
    start_vm -Xint -Xms128m -Xiss64k -Xss1m "${@:2}" Server 16 idle
    take_javacore
    snapshot
    assert_table "card table" 512 1
    assert_table "mark map" 64 "$1"

    # NATIVEMEMINFO has "+--Java Stack: 271,952 bytes / 14 allocations", with a header for each.
    local bytes count
    read -r bytes count < <(sed -nE 's/,//g; s|.*--Java Stack: ([0-9]+) bytes / ([0-9]+).*|\1 \2|p' javacore.txt)
    sizes_of "Java stacks" >stacks.json
    assert_json stacks.json "length == $count" 'all(.bytes >= 64 * KiB and .bytes < MiB)'
    assert_near stacks.json 'map(.bytes) | add' "$bytes" "$count * 256"

    # What the VM does not map itself must be in malloc, which leaves little for other code.
    assert_json snapshot.json '.counters.malloc_outside_vm.bytes | . > 0 and . < MiB'
}

@test "gencon's card table, mark map and Java stacks have the sizes that the VM gives them" {
    check_tables 1 -Xgcpolicy:gencon
}

@test "balanced's card table, two mark maps and Java stacks have the sizes that the VM gives them" {
    check_tables 2 -Xgcpolicy:balanced
}

@test "so do balanced's with full references" {
    check_tables 2 -Xgcpolicy:balanced -Xnocompressedrefs
}

# bats test_tags=swap
@test "disclaim takes classes and JIT data, and a recording neither loses them nor reads them back" {
    need_root
    need_swap 512
    # A page-out splits huge pages, and drops the parts that hold only zeros. What the JIT
    # keeps in files would leave too without showing as swap.
    start_vm -XX:-TransparentHugePage \
        -Xjit:disableDataCacheDisclaiming,disableIprofilerDataDisclaiming Server 16 idle
    take_javacore
    attach --detail full
    await_report '.recorder.heavy_samples >= 3'
    kill -STOP "$SUBJECT" # so that only we could bring a page back
    snapshot
    run -0 memrecorder disclaim --pid "$SUBJECT" --category class_segments,jit_data --json out.json
    local category swapped
    for category in class_segments jit_data; do
        assert_near out.json ".categories.$category.paged_out_bytes" \
            "$(json snapshot.json ".categories.$category.rss_bytes")" 15%
    done
    javacore_ranges | count_by_byte >left.json
    assert_json left.json '.class_segments < 2 * MiB and .heap > 16 * MiB'

    swapped=$(proc_bytes "$SUBJECT" smaps Swap)
    await_report '.duration_seconds > 0'
    await_report ".recorder.heavy_samples >= $(json so-far.json '.recorder.heavy_samples + 30')"
    interrupt
    snapshot after.json
    assert_equal "$(proc_bytes "$SUBJECT" smaps Swap)" "$swapped"
    # The VM asks for huge pages for its code, and khugepaged may fill one at any time.
    assert_json report.json \
        ".categories.code_cache.rss.last_bytes >= $(json snapshot.json .categories.code_cache.rss_bytes)"
    for category in heap jit_data class_segments; do
        assert_near report.json ".categories.$category | .rss.last_bytes + .swap.last_bytes" \
            "$(json snapshot.json ".categories.$category.rss_bytes")" 10%
    done
    refute_warning report.json openj9_incomplete
}
