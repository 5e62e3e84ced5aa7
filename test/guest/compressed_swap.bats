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

# assert_freed_net_of COMMAND...: it prints the RAM that the store takes. The subject's cgroup says
# how many of its pages are still in RAM, mapped or in the swap cache.
assert_freed_net_of() {
    count_subject
    start_subject "${IN_GROUP[@]}" page_kinds anon 32M
    local before taken
    before=$("$@")
    memrecorder disclaim --pid "$SUBJECT" --range "$(fact block)" --json out.json
    taken=$(($("$@") - before))
    ((taken > 1 << 20))
    assert_near out.json .paged_out_bytes '32 * MiB' '2 * MiB'
    assert_near out.json .in_zram_bytes "$taken" '256 * KiB'
    assert_near out.json .really_free_bytes "32 * MiB - ($(pages_in_ram)) - $taken" MiB
    advance
    await intact
}

count_subject() {
    in_group subject
    echo +memory >"$CGROUPS/$GROUP/cgroup.subtree_control"
}

pages_in_ram() {
    awk '/^(in)?active_anon / { sum += $2 } END { print sum }' "$CGROUPS/$GROUP/subject/memory.stat"
}

# assert_auto_net_of COMMAND...: the same for the rounds of --disclaim auto.
assert_auto_net_of() {
    count_subject
    start_subject "${IN_GROUP[@]}" page_kinds malloc 32M
    local before taken
    before=$("$@")
    attach --disclaim auto --disclaim-every 500ms --cpu-budget 100%
    await_report '.disclaim.last | .in_swap_bytes >= 32 * MiB and .in_swap_cache_bytes < MiB'
    interrupt
    taken=$(($("$@") - before))
    ((taken > 1 << 20))
    assert_json report.json '.disclaim.last | .really_free_bytes + .in_swap_cache_bytes +
        .in_zram_bytes + .in_page_cache_bytes == .out_bytes'
    assert_near report.json .disclaim.last.in_zram_bytes "$taken" 10%
    assert_near report.json .disclaim.last.really_free_bytes "32 * MiB - ($(pages_in_ram)) - $taken" '2 * MiB'
}

@test "what disclaim frees is net of what zram takes, and comes back intact" {
    assert_freed_net_of zram_stat 3
}

@test "what disclaim frees is net of what zswap takes, and comes back intact" {
    use_zswap
    assert_freed_net_of cat /sys/kernel/debug/zswap/pool_total_size
}

@test "what auto frees is net of what zram takes" {
    assert_auto_net_of zram_stat 3
}

@test "what auto frees is net of what zswap takes" {
    use_zswap
    assert_auto_net_of cat /sys/kernel/debug/zswap/pool_total_size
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
    assert_near cold.json .categories.unknown.really_free_bytes "16 * MiB - ($(zram_stat 3) - $before)" MiB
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
    assert_json cold.json '.categories.malloc_large | .really_free_bytes >= 8 * MiB and .auto_really_free_bytes == 0'
    assert_warning cold.json slow_device
}

@test "auto refuses a slow device, and says so" {
    use_slow_swap
    start_subject page_kinds malloc 8M
    attach --disclaim auto --disclaim-every 500ms --cpu-budget 100%
    await_report '.disclaim | .rounds > 3 and any(.skipped[]?; .reason == "slow_device" and .bytes >= 8 * MiB)'
    interrupt
    assert_warning report.json slow_device
    assert_equal "$(proc_bytes "$SUBJECT" smaps Swap)" 0
}
