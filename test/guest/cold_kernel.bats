#!/usr/bin/env bats
# cold on a mapping that holds two categories, under settings that change what a read of it does.

load ../helpers
load guest

@test "the multi-generational LRU gives each category its own cold bytes too" {
    [[ -e /sys/kernel/mm/lru_gen/enabled ]] || skip "needs CONFIG_LRU_GEN"
    set_kernel /sys/kernel/mm/lru_gen/enabled y
    start_subject partly_hot merged 16M
    memrecorder cold --pid "$SUBJECT" --duration 1s --json cold.json
    assert_near cold.json .categories.malloc_large.cold_bytes '12 * MiB' '256 * KiB'
    assert_near cold.json .categories.unknown.cold_bytes '4 * MiB' '256 * KiB'
}

@test "under Yama, an ordinary user still gets the right total" {
    use_nobody
    start_subject "${AS_NOBODY[@]}" partly_hot merged 16M
    "${AS_NOBODY[@]}" memrecorder cold --pid "$SUBJECT" --duration 1s --json cold.json
    assert_near cold.json '[.categories | .malloc_large, .unknown | .cold_bytes] | add' '16 * MiB' '256 * KiB'
    assert_warning cold.json memory_unreadable
}
