#!/usr/bin/env bats
# The guest is what docs/testing.md says, or the other tests would prove less than they seem to.

load ../helpers
load guest

need_default_kernel() {
    [[ -z ${GUEST_KERNEL-} || $(uname -r) == 6.1.* ]] || skip "GUEST_KERNEL names another kernel"
}

@test "the kernel is Debian's 6.1, without PAGEMAP_SCAN" {
    echo "# $(uname -rv), CPUs: $(nproc)" >&3
    need_default_kernel
    assert_regex "$(uname -rv)" '^6\.1\..* Debian '
    memrecorder doctor --json doctor.json
    assert_warning doctor.json no_pagemap_scan
}

@test "its counters are approximate" {
    need_default_kernel
    start_subject actor threads=50 ready stay
    (($(proc_bytes "$SUBJECT" status VmRSS) < $(proc_bytes "$SUBJECT" smaps Rss) - (2 << 20)))
}

@test "Yama keeps a user from the memory of a process that is not a descendant" {
    assert_equal "$(<"$YAMA")" 1
    use_nobody
    start_subject "${AS_NOBODY[@]}" actor ready stay
    run -0 "${AS_NOBODY[@]}" head -c 1 "/proc/$SUBJECT/smaps"
    run -1 "${AS_NOBODY[@]}" head -c 1 "/proc/$SUBJECT/mem"
    assert_output --partial 'Permission denied'
}

@test "cgroups are of version 2, swap is zram, and huge pages come unasked" {
    assert_equal "$(stat -fc %T "$CGROUPS")" cgroup2fs
    grep -qw memory "$CGROUPS/cgroup.subtree_control"
    assert_equal "$(swapon --show=NAME --noheadings)" /dev/zram0
    grep -qF '[always]' /sys/kernel/mm/transparent_hugepage/enabled
}

@test "it has loopback alone, the host's files read-only, and a disk to write to" {
    assert_equal "$(ls /sys/class/net)" lo
    assert_regex "$(findmnt --noheadings --output OPTIONS /)" '^ro,'
    assert_equal "$(findmnt --noheadings --output FSTYPE --target "$SCRATCH")" ext4
}
