#!/usr/bin/env bats
# The walk over OpenJ9's structures, with no OpenJ9: j9mock lays them out with offsets of its own.

load ../helpers
load ../recorder

setup() {
    common_setup
    need_memory_access
    cp "$(command -v j9mock)" libj9vm29.so
}

snapshot() {
    run -0 memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    assert_sound_snapshot snapshot.json
    assert_json snapshot.json '.target.runtime == "openj9"'
}

# assert_part CATEGORY LABEL BYTES
assert_part() {
    assert_near snapshot.json "[.ranges[] | select(.category == \"$1\" and .label == \"$2\" and
        .evidence == \"runtime\").rss_bytes] | add" "$3" 0
}

assert_all_parts() {
    assert_part heap tenure '12 * MiB'
    assert_part heap nursery '4 * MiB'
    assert_part gc_data 'card table' '256 * KiB'
    assert_part gc_data 'mark map' '512 * KiB'
    assert_part code_cache 'compiled code' '5 * MiB'
    assert_part jit_data 'data cache' '2 * MiB'
    assert_part jit_data persistent MiB
    assert_part jit_data scratch MiB
    assert_part class_segments 'RAM classes' '1000 * 1000'
    assert_part class_segments 'ROM classes' '2 * MiB'
    assert_part shared_classes 'shared class cache' '3 * MiB'
    assert_part thread_stacks 'Java stacks' '128 * KiB'
}

assert_counters() {
    assert_json snapshot.json '.counters | with_entries(select(.key | startswith("openj9"))
        | .value |= [.bytes / MiB, .category]) == {
            "openj9.total": [259, "runtime_other"], "openj9.classes": [1, "class_segments"],
            "openj9.jit": [258, "jit_data"], "openj9.jit.other": [2, "jit_data"],
            "openj9.jit.jit_code_cache": [256, "code_cache"]}'
}

@test "every part is found to the byte, wherever the blob puts the members" {
    local padding
    for padding in 8 104; do
        start_subject ./libj9vm29.so "$padding"
        snapshot
        assert_all_parts
        assert_counters
        assert_json snapshot.json '.warnings == []'
    done
}

@test "call sites come from headers, and not from copies of them" {
    start_subject ./libj9vm29.so 8
    snapshot
    assert_line --regexp '^one\.c:34 +1\.0 MiB +1$'
    assert_json snapshot.json '.call_sites == [{site: "one.c:34", live_bytes: MiB, blocks: 1},
        {site: "many.c:12", live_bytes: 300000, blocks: 100}]'
}

@test "a recording has the categories and the counters in every sample" {
    start_subject ./libj9vm29.so 8
    record_walks 30 --interval 5ms
    assert_near report.json .categories.class_segments.rss.mean_bytes '2 * MiB + 1000000' KiB
    assert_near report.json '.counters."openj9.jit".stats.mean_bytes' '258 * MiB' KiB
}

@test "a list with a cycle or a wild pointer is used as far as it goes, with a warning" {
    local damage
    for damage in cycle wild; do
        start_subject ./libj9vm29.so 8 "$damage"
        snapshot
        assert_all_parts
        assert_warning snapshot.json openj9_incomplete
        assert_json snapshot.json '.counters.malloc_by_vm | has("bytes") and .bytes == null'
    done
}

@test "a recording warns of an unfinished list only once Java code has run" {
    need cc
    start_subject ./libj9vm29.so 8 wild
    record_walks 2
    assert_json report.json '.categories.heap.rss.peak_bytes == 16 * MiB'
    refute_warning report.json openj9_incomplete

    cp "$(cc -print-file-name=libm.so.6)" libnio.so
    start_subject env LD_PRELOAD="$PWD/libnio.so" ./libj9vm29.so 8 wild
    record_walks 2
    assert_warning report.json openj9_incomplete
}

@test "the sparse heap is not malloc's, and more than malloc holds is null" {
    start_subject ./libj9vm29.so 8 sparse-heap
    snapshot
    assert_json snapshot.json '.counters."openj9.java_heap_sparse" == {category: "heap", bytes: GiB}' \
        '.counters.malloc_outside_vm.bytes > MiB'

    start_subject ./libj9vm29.so 8 new-category
    snapshot
    assert_json snapshot.json '.counters.malloc_in_use.bytes > MiB' \
        '[.counters.malloc_by_vm, .counters.malloc_outside_vm] | all(has("bytes") and .bytes == null)'
}

@test "the VM's share of malloc is null until it has loaded a class" {
    start_subject ./libj9vm29.so 8 no-classes
    snapshot
    assert_counters
    assert_json snapshot.json '.counters.malloc_by_vm | has("bytes") and .bytes == null'
}

@test "a segment with a wild end claims nothing" {
    start_subject ./libj9vm29.so 8 wild-span
    snapshot
    assert_all_parts
}

@test "a cycle or an unknown code among the categories counts nothing twice" {
    start_subject ./libj9vm29.so 8 category-cycle
    snapshot
    assert_counters
}

@test "without the blob in memory, the file serves; cut short or missing, there is a warning" {
    start_subject ./libj9vm29.so 8 no-blob
    snapshot
    assert_warning snapshot.json openj9_unreadable

    head -c -1 blob >j9ddr.dat
    snapshot
    assert_warning snapshot.json openj9_unreadable
    assert_json snapshot.json 'all(.ranges[]; .evidence != "runtime")' '.call_sites == null'

    cp blob j9ddr.dat
    snapshot
    assert_all_parts
    refute_warning snapshot.json openj9_unreadable
}

@test "a javacore's counters are not added to the running VM's" {
    start_subject ./libj9vm29.so 8
    printf '%s\n' '0SECTION NATIVEMEMINFO' '1MEMUSER JRE: 9,000,000 bytes / 2 allocations' \
        '2MEMUSER +--JIT: 9,000,000 bytes / 2 allocations' '0SECTION Javadump End' >javacore.txt
    run -0 memrecorder snapshot --pid "$SUBJECT" --javacore javacore.txt --json snapshot.json
    assert_counters
}
