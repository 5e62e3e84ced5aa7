#!/usr/bin/env bats
# Memory that is mapped from a checkpoint image, as CRaC leaves it. restore.bats has criu itself.

load ../helpers
load ../recorder

# The resident pages of the image that the subject has not copied, by smaps.
image_bytes_in_rss() {
    awk '/^[0-9a-f]+-/ { is_image = /pages-1.img$/ }
        is_image && $1 == "Rss:" { sum += $2 } is_image && $1 == "Anonymous:" { sum -= $2 }
        END { print sum * 1024 }' "/proc/$SUBJECT/smaps"
}

# The file's cached pages, by util-linux.
image_bytes_in_ram() {
    fincore --bytes --noheadings --output RES "$1"
}

@test "memory that is mapped from an image keeps its categories and its counters" {
    need_memory_access
    start_subject image_mapper pages-1.img wait
    memrecorder snapshot --pid "$SUBJECT" --json before.json
    advance
    await mapped
    local resident
    resident=$(image_bytes_in_rss)
    memrecorder snapshot --pid "$SUBJECT" --ranges --json after.json
    assert_equal "$(image_bytes_in_rss)" "$resident"

    assert_sound_snapshot after.json
    local sizes='.categories | [.malloc_arenas, .malloc_large, .libraries, .mapped_files | .reserved_bytes]'
    assert_equal "$(json after.json "$sizes")" "$(json before.json "$sizes")"
    assert_near after.json .malloc.in_use_bytes "$(json before.json .malloc.in_use_bytes)" '16 * KiB'
    assert_json after.json '.categories.malloc_large.rss_bytes >= 12 * MiB' \
        '.categories.unknown.rss_bytes < 256 * KiB'
    assert_json before.json '.totals | .image_mapped_bytes == 0 and .image_cached_bytes == 0'
    refute_warning before.json checkpoint_image
}

@test "an image's pages are counted inside and outside RSS, and named" {
    need fincore
    start_subject image_mapper pages-1.img wait
    advance
    await mapped
    local mapped cached
    mapped=$(image_bytes_in_rss) cached=$(image_bytes_in_ram pages-1.img)
    run -0 memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    assert_output --partial "$SCRATCH/pages-1.img"
    assert_warning snapshot.json checkpoint_image
    assert_json snapshot.json ".totals.image_mapped_bytes | . == $mapped and . >= 8 * MiB" \
        '.totals.anon_swap_bytes | . >= 4 * MiB and . < 5 * MiB'
    assert_near snapshot.json .totals.image_cached_bytes "$cached - $mapped" 1%

    record_walks 2
    assert_warning report.json checkpoint_image
    assert_json report.json ".footprint.image_mapped.last_bytes == $mapped"
    assert_near report.json .footprint.image_cached.last_bytes "$cached - $mapped" 1%
    grep -q 'plus image_cached' summary.txt

    cat "/proc/$SUBJECT/smaps" >saved.txt
    memrecorder snapshot --smaps saved.txt --json saved.json
    assert_json saved.json ".totals | .image_mapped_bytes == $mapped and .image_cached_bytes == null"
    record_walks 1 --detail rollup
    assert_json report.json '.footprint | .image_mapped == null and .image_cached == null'
}

@test "a file of another name is no image" {
    start_subject image_mapper pages-of-mine.img wait
    advance
    await mapped
    memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    assert_json snapshot.json '.totals.image_mapped_bytes == 0' \
        '.categories.mapped_files.rss_bytes >= 12 * MiB'
}

@test "memory that moved to an image does not pass as a saving" {
    run memrecorder bench --runs 2 --prepare 'rm -f done' --ready 'test -e done' --load true \
        --metric load:anon_swap.last --json compare.json 'image_mapper -' 'image_mapper pages-1.img'
    assert_line --regexp '^image_cached +0 B +[0-9.]+ MiB +new'
    assert_warning compare.json moved_to_image
    assert_json compare.json '.verdict == "inconclusive"' 'all(.metrics[]; .verdict != "improved")' \
        '.base.first_response.anon_swap_bytes - .new.first_response.anon_swap_bytes > 30 * MiB' \
        '.new.first_response | .image_mapped_bytes + .image_cached_bytes > 39 * MiB'
}
