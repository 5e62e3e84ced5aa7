#!/usr/bin/env bats
# An ordinary user under Yama: what is lost, and whether the advice that is given helps.

load ../helpers
load ../recorder
load guest
load yama

setup() {
    guest_setup
    use_nobody
}

@test "scope 1: a command that is launched has exact categories" {
    record_launched
    assert_exact
}

@test "scope 1: so has its orphan" {
    launch -- actor child=orphan plain=32M large=32M ready stay
    await_report '.categories.malloc_large.rss.last_bytes >= 30 * MiB'
    refute_warning so-far.json memory_unreadable
}

@test "scope 1: attaching gives names and shapes, and each remedy that it names works" {
    start_subject "${AS_NOBODY[@]}" "${TWO_BLOCKS[@]}"
    record_attached
    assert_degraded "Launch.*CAP_SYS_PTRACE" reboot
    doctor_says --pid "$SUBJECT"
    assert_output --regexp '^limited: Launch.*CAP_SYS_PTRACE'
    doctor_says
    assert_output --regexp '^limited: Launch'

    use_nobody sys_ptrace
    doctor_says --pid "$SUBJECT"
    assert_output 'ok: null'
    record_attached
    assert_exact
}

@test "scope 1: a run that is refused leaves one line in the kernel's log, not one a sample" {
    start_subject "${AS_NOBODY[@]}" "${TWO_BLOCKS[@]}"
    set_kernel /proc/sys/kernel/printk_ratelimit 0
    dmesg --clear
    attach --detail full
    await_report '.recorder.heavy_samples >= 5'
    interrupt
    assert_equal "$(dmesg | grep -c 'ptrace attach')" 1
}

@test "scope 1: a tracked process gives its counts to one who attaches" {
    cp "$BUILD/libmemrecorder-track.so" bin
    start_subject "${AS_NOBODY[@]}" env "LD_PRELOAD=$SCRATCH/bin/libmemrecorder-track.so" \
        actor large=32M ready stay
    record_attached
    assert_near report.json '.allocations.libraries[] | select(.name == "actor").live_bytes' \
        '32 * MiB' 1%
}

@test "scope 1: paging out needs no leave to read memory" {
    use_nobody sys_nice
    start_subject "${AS_NOBODY[@]}" page_kinds anon 16M
    "${AS_NOBODY[@]}" memrecorder disclaim --pid "$SUBJECT" --range "$(fact block)" --json out.json
    assert_near out.json .paged_out_bytes '16 * MiB' '2 * MiB'
}

@test "scope 2: launching does not help and is not advised, and CAP_SYS_PTRACE does" {
    set_kernel "$YAMA" 2
    record_launched
    assert_degraded CAP_SYS_PTRACE '[Ll]aunch|under memrecorder'
    doctor_says
    assert_output --regexp '^limited: .*CAP_SYS_PTRACE'
    refute_output --partial Launch

    use_nobody sys_ptrace
    doctor_says
    assert_output 'ok: null'
    record_launched
    assert_exact
}
