#!/usr/bin/env bats
# Yama's scope 3, which only a reboot undoes: scripts/test-guest runs this file last.

# bats file_tags=alone

load ../helpers
load guest
load yama

setup() {
    guest_setup
    echo 3 >"$YAMA"
}

assert_nothing_helps() {
    record_launched
    assert_degraded 'ptrace_scope is 3.*reboot' 'root|sudo|CAP_|[Ll]aunch'
    doctor_says
    assert_output --regexp '^limited: .*ptrace_scope is 3.*reboot'
}

@test "scope 3: an ordinary user gets names and shapes, and is told that only a reboot helps" {
    use_nobody
    assert_nothing_helps
}

@test "scope 3: so does root, who can still page out" {
    assert_nothing_helps
    start_subject page_kinds anon 16M
    memrecorder disclaim --pid "$SUBJECT" --range "$(fact block)" --json out.json
    assert_near out.json .paged_out_bytes '16 * MiB' '2 * MiB'
}
