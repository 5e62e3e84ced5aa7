#!/usr/bin/env bats
# Paging out to zram and zswap, judged by the kernel's own accounts of them.

load ../helpers
load ../recorder
load guest

# zram_stat COLUMN: 1 is the data that it holds, and 3 the RAM that this takes.
zram_stat() {
    awk -v column="$1" '{ print $column }' /sys/block/zram0/mm_stat
}

# page_out_cold: rounds, until 16 MiB that compress well are out.
page_out_cold() {
    start_subject page_kinds anon 16M
    attach --disclaim all --disclaim-every 500ms
    await_report '.disclaim.rounds > 2 and .disclaim.last.in_swap_bytes >= 16 * MiB'
    interrupt
    assert_json report.json '.disclaim.last | .in_zram_bytes > MiB and .really_free_bytes +
        .in_swap_cache_bytes + .in_zram_bytes + .in_page_cache_bytes == .out_bytes'
}

@test "what is paged out arrives in zram, with a warning, and comes back intact" {
    start_subject page_kinds anon 32M
    local before
    before=$(zram_stat 1)
    memrecorder disclaim --pid "$SUBJECT" --range "$(fact block)" --json out.json
    assert_near out.json .paged_out_bytes '32 * MiB' '2 * MiB'
    assert_near out.json .paged_out_bytes "$(zram_stat 1) - $before" '256 * KiB'
    # zram writes at once, so nothing waits in the swap cache.
    assert_json out.json '.still_in_ram_bytes < MiB'
    assert_warning out.json compressed_swap
    advance
    await intact
    memrecorder doctor --json doctor.json
    assert_json doctor.json '.checks[] | select(.name == "swap").finding | test("compressed")'
}

@test "the RAM that zram takes is not counted as free" {
    page_out_cold
    assert_near report.json .disclaim.last.in_zram_bytes "$(zram_stat 3)" 10%
}

@test "nor is the RAM that zswap takes" {
    make_file swap 128
    chmod 600 swap
    mkswap swap
    swapon --priority 10 swap
    # shellcheck disable=SC2034 # common_teardown turns it off
    SWAP_FILE=$SCRATCH/swap
    set_kernel /sys/module/zswap/parameters/enabled Y
    page_out_cold
    assert_near report.json .disclaim.last.in_zram_bytes \
        "$(</sys/kernel/debug/zswap/pool_total_size)" 10%
}
