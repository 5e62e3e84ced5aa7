#!/usr/bin/env bats
# A real HotSpot JVM, judged by its own Native Memory Tracking.

load ../helpers
load ../recorder
load ../hotspot

setup() {
    common_setup
    need_jdk
    need_memory_access
}

assert_g1_agrees_with_nmt() {
    assert_agrees_with_nmt heap code_cache class_segments shared_classes thread_stacks
    assert_nothing_contradicts_nmt
}

# Before JDK 12 there is no archive unless someone made one.
assert_cds_is_found() {
    ((JDK < 12)) || assert_json snapshot.json '.categories.shared_classes.rss_bytes > MiB'
}

@test "G1: heap, code, classes, CDS and stacks are where NMT says, with or without PAGEMAP_SCAN" {
    start_tracked_jvm -XX:+UseG1GC -Xmx512m
    snapshot_beside_nmt
    assert_g1_agrees_with_nmt
    assert_json snapshot.json '.categories.heap.reserved_bytes == 512 * MiB'
    snapshot_beside_nmt refuse pagemap-scan
    assert_g1_agrees_with_nmt
}

@test "a JVM started with no flags is classified from its own tables" {
    start_subject java Server 64 idle
    run -0 memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    assert_sound_snapshot snapshot.json
    assert_json snapshot.json '.target.runtime == "hotspot" and .warnings == []' \
        '.categories.heap.rss_bytes > 64 * MiB' \
        '.categories | [.code_cache, .class_segments] | all(.rss_bytes > MiB)' \
        '[.ranges[] | select(.category | IN("heap", "code_cache", "class_segments")).evidence]
            | unique == ["runtime"]'
    assert_cds_is_found
}

@test "a JVM under load gives its footprint over time by category" {
    start_subject java Server 64 busy
    record_until '.recorder.heavy_samples >= 6' --cpu-budget 100%
    is_running "$SUBJECT"
    assert_json report.json '.target.runtime == "hotspot"' \
        '.categories.heap.rss | .first_bytes > 64 * MiB and .auc_byte_seconds > 0' \
        '.categories | [.code_cache, .class_segments] | all(.rss.first_bytes > MiB)'
    assert_near report.json '[.categories[].rss.mean_bytes] | add' .footprint.rss.mean_bytes 10%
}

@test "a JVM's saved smaps gives what names can, and contradicts nothing" {
    start_tracked_jvm -XX:+UseG1GC
    nmt_ranges >nmt.ranges
    cp "/proc/$SUBJECT/smaps" saved
    run -0 memrecorder snapshot --smaps saved --json snapshot.json
    assert_sound_snapshot snapshot.json
    assert_json snapshot.json '.target.runtime == "hotspot"'
    assert_cds_is_found
    # A small table of the collector's that follows a library looks just like its bss.
    json snapshot.json 'del(.ranges[] | select(.category == "libraries" and .evidence == "shape"))' \
        >without-bss.json
    mv without-bss.json snapshot.json
    assert_nothing_contradicts_nmt
}
