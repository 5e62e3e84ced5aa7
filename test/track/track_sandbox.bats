#!/usr/bin/env bats
# The child process that reads symbols and debug information under --track=detail.

load ../helpers
load ../recorder

DETAIL=(--track=detail --track-sample 1)
NAMED='any(.allocations.sites[]?; .library == "malloc_steps" and .line > 0)'

# Sets $SANDBOX once the subject's call site has a name.
find_sandbox() {
    need pgrep
    await_report "$NAMED"
    SANDBOX=$(pgrep --parent "$RECORDER" --exact memrecorder)
}

assert_confined() {
    run -0 cat "/proc/$SANDBOX/status"
    assert_line --regexp "^Uid:(.$1){4}$"
    assert_line --regexp '^CapPrm:.0+$'
    assert_line --regexp '^CapAmb:.0+$'
    assert_line --regexp '^NoNewPrivs:.1$'
    assert_line --regexp '^Seccomp:.2$'
}

# assert_offsets_because TEXT PREFIX...: a run through that prefix has no names, and says why.
assert_offsets_because() {
    "${@:2}" memrecorder "${DETAIL[@]}" --json out.json -- malloc_steps lookup 256 >out.txt
    assert_json out.json '.allocations.sites[0] | .library == "malloc_steps" and .line == null' \
        '.allocations.sites[0].function | test("^0x[0-9a-f]+$")' \
        "any(.warnings[]; .code == \"track_symbols\" and (.message | contains(\"$1\")))"
}

@test "the sandbox is confined, is no part of the tree, and ends with the run" {
    launch "${DETAIL[@]}" -- malloc_steps lookup 256 say ready wait
    find_sandbox
    assert_confined $((EUID ? EUID : 65534))
    await_seconds 0.5
    advance
    await_exit 0
    assert_json report.json "$NAMED" '.processes | length == 1' \
        'all(.warnings[]; .code | startswith("track_") | not)'
    assert [ ! -e "/proc/$SANDBOX" ]
}

@test "the sandbox has none of an ordinary user's capabilities" {
    use_nobody sys_ptrace dac_read_search
    cp "$BUILD/libmemrecorder-track.so" "$SCRATCH/bin"
    launch "${DETAIL[@]}" -- malloc_steps lookup 256 say ready wait
    find_sandbox
    assert_confined "$NOBODY"
}

@test "after the sandbox is killed, a new one names the files of a container" {
    need_namespaces
    mkdir outside private
    cp "$BUILD/test/subjects/malloc_steps" outside
    launch "${DETAIL[@]}" -- "${UNSHARE[@]}" --mount sh -c 'mount --bind outside private &&
        exec private/malloc_steps lookup 256 say ready wait hold 1 7000 wait'
    find_sandbox
    kill -KILL "$SANDBOX"
    wait_until test ! -e "/proc/$SANDBOX"
    advance
    await_report 'any(.allocations.sites[]; .live_bytes == 7000 and .line > 0)'
    refute_warning so-far.json track_symbols
}

@test "without seccomp no file is parsed, and a warning says why" {
    assert_offsets_because "cannot install its seccomp filter" refuse seccomp
}

@test "a root that cannot become nobody, or kill that user's process, is confined under its own id" {
    local prefix words
    need_root
    need setpriv
    need_namespaces
    for prefix in 'setpriv --inh-caps -all --bounding-set -'{setuid,kill} 'unshare --map-root-user'; do
        read -ra words <<<"$prefix"
        rm -f run.jsonl
        start_subject "${words[@]}" memrecorder "${DETAIL[@]}" --interval 100ms -o run.jsonl -- \
            malloc_steps lookup 256 say ready wait
        RECORDER=$STARTED
        find_sandbox
        assert_confined 0
        end_session "$RECORDER"
    done
}
