#!/usr/bin/env bats
# The generations of real heaps, judged by the runtime's own figures and its objects' addresses; and
# what is left of a classification once the process has been paged out.

load ../helpers
load ../recorder
load ../hotspot

setup() {
    common_setup
    need_memory_access
    mkfifo commands
    STEP=1
}

start_hotspot() {
    need_class Tenured
    java "$@" -version &>/dev/null || skip "JDK $JDK does not take $*"
    start_subject java -XX:-UseCompressedOops -XX:TieredStopAtLevel=1 -Xmx256m -Xmn8m "$@" Tenured 32
}

start_openj9() {
    [[ -n ${OPENJ9_HOME-} ]] || skip "needs an OpenJ9 JDK in OPENJ9_HOME"
    JAVA_HOME=$OPENJ9_HOME need_class Tenured
    start_subject java -Xnocompressedrefs -Xshareclasses:none -Xjit:optLevel=cold -Xmx256m \
        -Dcom.ibm.tools.attach.enable=no "$@" Tenured 32
}

start_node() {
    need "${NODE:=node}"
    start_subject "$NODE" "$ROOT/test/subjects/heap.js" objects=32 large=8
}

tell_java() {
    echo "$1" >commands
    await "step $((++STEP))"
}

# Leaves the spans in the file $SPANS, and their sizes in sizes.json. One walker makes all walks.
walk() {
    local name span
    local -A bytes=([old]=0 [young]=0)
    if [[ -v WALKER ]]; then
        kill -USR1 "$WALKER"
    else
        background "$BUILD/test/tools/generations" "$SUBJECT"
        WALKER=$STARTED
    fi
    SPANS=generations.$((++WALKS))
    wait_until test -e "$SPANS"
    while read -r name span; do
        bytes[$name]=$((${bytes[$name]} + 16#${span#*-} - 16#${span%-*}))
    done <"$SPANS"
    echo "{\"old\": ${bytes[old]}, \"young\": ${bytes[young]}}" | tee sizes.json
}

# generation_of WORD: of the address that the subject printed after that word.
generation_of() {
    local name span address=$((16#$(fact "$1")))
    while read -r name span; do
        ((address < 16#${span%-*} || address >= 16#${span#*-})) || echo "$name"
    done <"$SPANS"
}

# assert_java_generations FIGURE TOLERANCE: the old generation has the size of that figure.
assert_java_generations() {
    walk
    assert_near sizes.json .old "$(fact "$1")" "$2"
    assert_equal "$(generation_of old_object)" old
    assert_equal "$(generation_of young_object)" young
}

check_java() {
    assert_java_generations "$@"
    tell_java grow
    assert_java_generations "$@"
    assert_json sizes.json '.old >= 64 * MiB'
    tell_java drop
    assert_java_generations "$@"
}

# V8 counts a chunk's area, and we count its header too.
assert_node_generations() {
    walk
    assert_near sizes.json .old "$(json v8.json '.[0].spaces | with_entries(select(.key
        | test("^(new|code|read_only)") | not)) | map(.space_size) | add')" 2%
    assert_near sizes.json .young "$(json v8.json '.[0].spaces | .new_space.space_size
        + .new_large_object_space.space_size')" MiB
}

tell_node() {
    kill "-$1" "$SUBJECT"
    await "figures $((++STEP))"
}

# Each region may end in a gap, and the last one is not full.
@test "G1's old regions are its old pool" {
    start_hotspot -XX:+UseG1GC
    ((JDK > 8)) || skip "Java 8 does not publish the types of regions"
    check_java old_used '3 * MiB'
    assert_json sizes.json '.old + .young == 256 * MiB'
}

@test "the serial collector's old generation ends at its top" {
    start_hotspot -XX:+UseSerialGC
    check_java old_used 0
    assert_json sizes.json '.old + .young == 256 * MiB'
}

@test "the parallel collector's old generation ends at its top" {
    start_hotspot -XX:+UseParallelGC
    check_java old_used 0
    assert_json sizes.json '.old + .young == 256 * MiB'
}

@test "all of CMS's old generation is old" {
    start_hotspot -XX:+UseConcMarkSweepGC -Xms256m
    ((JDK < 14)) || skip "JDK $JDK has no CMS"
    check_java old_committed 0
}

@test "a collector without generations has neither" {
    need_jdk
    java -XX:+UseShenandoahGC -version &>/dev/null || skip "JDK $JDK has no Shenandoah"
    start_subject java -XX:+UseShenandoahGC -Xmx256m Server 16 idle
    walk
    assert_json sizes.json '.old + .young == 0'
}

@test "gencon's tenure is old and its nursery young" {
    start_openj9 -Xgcpolicy:gencon -Xmn8m
    check_java old_committed 0
    assert_json sizes.json '.young == 8 * MiB'
}

@test "balanced's regions are old once they leave the nursery" {
    # The old pool has only the regions of the highest age, so leave no ages in between.
    start_openj9 -Xgcpolicy:balanced -Xmn8m -XXgc:tarokRegionMaxAge=2,disableVirtualLargeObjectHeap
    check_java old_committed 0
}

assert_all_old() {
    walk
    assert_json sizes.json ".old == $(fact old_committed) and .young == 0"
}

@test "optthruput's heap is all old" {
    start_openj9 -Xgcpolicy:optthruput
    assert_all_old
}

@test "optavgpause's heap is all old" {
    start_openj9 -Xgcpolicy:optavgpause
    assert_all_old
}

@test "V8's new spaces are young and its other spaces old" {
    start_node
    assert_node_generations
    tell_node HUP
    assert_node_generations
    assert_json sizes.json '.old >= 80 * MiB'
    tell_node ALRM
    assert_node_generations
}

await_walks() {
    await_report '.recorder.heavy_samples > 0'
    await_report ".recorder.heavy_samples >= $(json so-far.json ".recorder.heavy_samples + $1")"
}

# referenced_in_old: the bytes with a referenced bit, in the mappings where an old span starts.
referenced_in_old() {
    awk 'function pad(address) { return substr("0000000000000000", length(address) + 1) address }
        NR == FNR { if ($1 == "old") { split($2, part, "-"); old[pad(part[1])] = 1 }; next }
        /^[0-9a-f]+-/ {
            split($1, part, "-")
            is_old = 0
            for (start in old) if (start "" >= pad(part[1]) && start "" < pad(part[2])) is_old = 1
        }
        is_old && $1 == "Referenced:" { sum += $2 }
        END { print sum * 1024 }' "$SPANS" "/proc/$SUBJECT/smaps"
}

# assert_walks_read_at_most PAGES: of the old generation, once the first walk is done.
assert_walks_read_at_most() {
    kill -STOP "$SUBJECT"
    attach --cpu-budget 100% --detail full
    walk
    await_walks 1
    (($(referenced_in_old) > 32 << 20))
    echo 1 >"/proc/$SUBJECT/clear_refs"
    walk
    await_walks 4
    referenced_in_old | tee referenced.json
    assert_json referenced.json ". <= $1 * $(getconf PAGESIZE)"
}

# The kernel may merge a heap's mapping with a chunk that malloc mapped, whose header walks do read.
# The archived part of a heap is a file's pages, which other JVMs mark as accessed.
@test "walks do not mark a Java heap as accessed" {
    MALLOC_MMAP_MAX_=0 start_hotspot -XX:+UseG1GC -Xshare:off
    assert_walks_read_at_most 0
}

@test "walks do not mark OpenJ9's heap as accessed" {
    MALLOC_MMAP_MAX_=0 start_openj9 -Xgcpolicy:gencon -Xmn8m
    assert_walks_read_at_most 0
}

# heap_used needs the last chunk of a space. That is a whole huge page, where chunks share one.
@test "walks mark only the last chunks of V8's old spaces as accessed" {
    start_node
    (($(huge_page_slack) == 0)) || skip "needs transparent huge pages not to be set to always"
    assert_walks_read_at_most 8
}

# Paging out

page_out() {
    memrecorder disclaim --pid "$SUBJECT" --all >disclaim.txt
    (($(proc_bytes "$SUBJECT" smaps Swap) > 32 << 20))
}

# assert_same_categories FILE EXPECTED: both have the bytes of each category.
assert_same_categories() {
    assert_json "$1" "$(json "$2" .) as \$expected | . as \$actual
        | [keys[], (\$expected | keys[]) | select((\$actual[.] // 0) - (\$expected[.] // 0) | fabs > 32 * KiB)]
        | if . == [] then true else error(\"\(.) differ from \(\$expected)\") end"
}

# The process stands still, partly paged out and then wholly. Both times our walker's ranges must be
# those that a new walker finds once all is back in memory, and so must the recording's figures.
assert_categories_survive() {
    local partly=$((WALKS + 1)) number
    kill -STOP "$SUBJECT"
    walk
    await_walks 3
    page_out
    walk
    cmp "generations.$partly" "$SPANS"
    await_walks 3
    interrupt
    assert_json report.json '[.warnings[].code] - ["missed_samples"] == []'

    swap_in "$SUBJECT"
    mkdir new
    background env -C new "$BUILD/test/tools/generations" "$SUBJECT"
    wait_until test -e new/generations.1
    cmp new/generations.1 "$SPANS"
    count_resident <new/categories.1 >expected.json
    for number in "$partly" "$WALKS"; do
        count_resident <"categories.$number" >walked.json
        assert_same_categories walked.json expected.json
    done

    memrecorder snapshot --pid "$SUBJECT" --json snapshot.json >snapshot.txt
    json snapshot.json '.categories | map_values(.rss_bytes)' >expected.json
    json report.json '.categories | map_values(.rss.last_bytes + .swap.last_bytes)' >recorded.json
    assert_same_categories recorded.json expected.json
}

check_page_outs() {
    need_page_out
    attach --cpu-budget 100% --detail full
    walk
    await_walks 2
    page_out
    "$@"
    assert_categories_survive
}

grow_java() {
    walk
    await_walks 2
    tell_java grow
    assert_java_generations "$@"
}

grow_node() {
    walk
    await_walks 2
    tell_node HUP
    assert_node_generations
}

# bats test_tags=swap
@test "G1 keeps its categories and generations through page-outs" {
    need_swap
    start_hotspot -XX:+UseG1GC
    check_page_outs grow_java old_used '3 * MiB'
}

# bats test_tags=swap
@test "the serial collector keeps them" {
    need_swap
    start_hotspot -XX:+UseSerialGC
    check_page_outs grow_java old_used 0
}

# bats test_tags=swap
@test "gencon keeps them" {
    need_swap
    start_openj9 -Xgcpolicy:gencon -Xmn8m
    check_page_outs grow_java old_committed 0
}

# bats test_tags=swap
@test "balanced keeps them" {
    need_swap
    start_openj9 -Xgcpolicy:balanced -Xmn8m -XXgc:tarokRegionMaxAge=2,disableVirtualLargeObjectHeap
    check_page_outs grow_java old_committed 0
}

# bats test_tags=swap
@test "V8 keeps them" {
    need_swap
    start_node
    check_page_outs grow_node
}

# With only the VM's tables left resident, a new command finds the runtime's categories as before.
check_tables_suffice() {
    local totals='.categories | {heap, code_cache, class_segments, jit_data}
        | map_values(.rss_bytes + .swap_bytes | values)' tables
    need_page_out
    kill -STOP "$SUBJECT"
    walk
    count_resident <tables.1 | tee tables.json
    assert_json tables.json ".table <= 256 * $(getconf PAGESIZE)"
    memrecorder snapshot --pid "$SUBJECT" --json before.json >snapshot.txt
    page_out
    mapfile -t tables < <(cut -d ' ' -f 2 tables.1)
    swap_in "$SUBJECT" "${tables[@]}"
    memrecorder snapshot --pid "$SUBJECT" --json after.json >snapshot.txt
    assert_json after.json '[.warnings[].code] - ["malloc_incomplete"] == []'
    # A block that the collector took from malloc passes for a GC table while its header is in swap.
    assert_json after.json ".categories.gc_data | .rss_bytes + .swap_bytes >=
        $(json before.json .categories.gc_data.rss_bytes)"
    json before.json "$totals" >expected.json
    json after.json "$totals" >found.json
    assert_same_categories found.json expected.json
}

# bats test_tags=swap
@test "HotSpot's tables are all that a new command needs resident" {
    need_swap
    start_hotspot -XX:+UseG1GC -Xshare:off
    check_tables_suffice
}

# bats test_tags=swap
@test "OpenJ9's tables are all that a new command needs resident" {
    need_swap
    # A page-out splits huge pages, and drops the parts that hold only zeros.
    start_openj9 -Xgcpolicy:gencon -Xmn8m -Xint -XX:-TransparentHugePage
    check_tables_suffice
}
