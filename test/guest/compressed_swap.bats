#!/usr/bin/env bats
# Paging out to zram, to zswap and to a slow device, judged by the kernel's own accounts of them.

load ../helpers
load ../recorder
load guest

SLOW=/sys/kernel/config/nullb/slow

# zram_stat COLUMN: 1 is the data that it holds, and 3 the RAM that this takes.
zram_stat() {
    awk -v column="$1" '{ print $column }' /sys/block/zram0/mm_stat
}

meminfo() {
    awk -v key="$1:" '$1 == key { printf "%.0f\n", $2 * 1024 }' /proc/meminfo
}

# use_swap PATH: ahead of zram, until the test ends.
use_swap() {
    mkswap "$1"
    swapon --priority 10 "$1"
    # shellcheck disable=SC2034 # common_teardown turns it off
    SWAP_FILE=$1
}

use_zswap() {
    make_file swap 128
    chmod 600 swap
    use_swap "$SCRATCH/swap"
    set_kernel /sys/module/zswap/parameters/enabled Y
}

# A disk in RAM that takes 10 ms for each request, as a spinning one does. It stays for later tests.
use_slow_swap() {
    if [[ ! -d $SLOW ]]; then
        mountpoint -q /sys/kernel/config || mount -t configfs configfs /sys/kernel/config
        mkdir "$SLOW" || skip "needs null_blk"
        local setting
        for setting in size=128 memory_backed=1 irqmode=2 completion_nsec=10000000 power=1; do
            echo "${setting#*=}" >"$SLOW/${setting%=*}"
        done
    fi
    # Before Linux 6.0 the device is named by its index.
    if [[ -b /dev/slow ]]; then use_swap /dev/slow; else use_swap "/dev/nullb$(<"$SLOW/index")"; fi
}

# Leaves 32 MiB in swap, which is enough to show how well it compresses.
fill_swap() {
    start_subject page_kinds anon 32M
    memrecorder disclaim --pid "$SUBJECT" --range "$(fact block)"
}

finding() {
    echo ".checks[] | select(.name == \"$1\").finding"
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
    use_zswap
    page_out_cold
    assert_near report.json .disclaim.last.in_zram_bytes \
        "$(</sys/kernel/debug/zswap/pool_total_size)" 10%
}

@test "doctor names zram, with its algorithm and its ratio, and cold takes that off" {
    fill_swap
    memrecorder doctor --json doctor.json
    assert_json doctor.json '.swap.areas | map([.path, .kind, .zram.algorithm]) == [["/dev/zram0", "zram", "lzo-rle"]]' \
        '.swap | .zswap == null and .too_slow == false and .freed_share_assumed == false' \
        "$(finding swap) | test(\"Swap is zram with lzo-rle\")" "$(finding swap_speed) | test(\"fast enough\")"
    assert_near doctor.json '.swap.areas[0].zram.stored_bytes' "$(zram_stat 1)" 2%
    assert_near doctor.json '.swap.areas[0].zram.ram_bytes' "$(zram_stat 3)" 2%
    assert_near doctor.json .swap.freed_share "1 - $(zram_stat 3) / $(zram_stat 1)" 0.02

    start_subject page_kinds anon 16M
    memrecorder cold --pid "$SUBJECT" --duration 100ms --json cold.json
    local before
    before=$(zram_stat 3)
    memrecorder disclaim --pid "$SUBJECT" --range "$(fact block)"
    assert_near cold.json .categories.unknown.would_free_bytes "16 * MiB - ($(zram_stat 3) - $before)" MiB
    assert_json cold.json 'any(.would_stay[]; .reason == "compressed" and .bytes > MiB)'
}

@test "doctor names zswap and the file behind it, with its ratio" {
    use_zswap
    memrecorder doctor --json doctor.json
    assert_json doctor.json '.swap.freed_share_assumed' "$(finding swap) | test(\"assumed\")"
    fill_swap
    memrecorder doctor --json doctor.json
    assert_json doctor.json '.swap.areas | map(.kind) == ["file", "zram"]' \
        '.swap | .zswap.algorithm == "lzo" and .too_slow == false and .freed_share_assumed == false' \
        "$(finding swap) | test(\"Swap is zswap with lzo, in front of a file\")"
    assert_near doctor.json .swap.zswap.stored_bytes "$(meminfo Zswapped)" 2%
    assert_near doctor.json .swap.zswap.ram_bytes "$(</sys/kernel/debug/zswap/pool_total_size)" 2%
    assert_near doctor.json .swap.freed_share "1 - $(meminfo Zswap) / $(meminfo Zswapped)" 0.02
}

@test "doctor and cold call a slow device too slow" {
    use_slow_swap
    memrecorder doctor --json doctor.json
    assert_json doctor.json '.swap | .areas[0].kind == "partition" and .too_slow and .fault_seconds >= 0.009' \
        '.checks[] | select(.name == "swap_speed") | .status == "limited" and (.finding | test("too slow"))'
    assert_warning doctor.json slow_device

    start_subject actor large=8M ready stay
    memrecorder cold --pid "$SUBJECT" --duration 100ms --json cold.json
    assert_json cold.json '.categories.malloc_large | .would_free_bytes >= 8 * MiB and .auto_would_free_bytes == 0'
    assert_warning cold.json slow_device
}
