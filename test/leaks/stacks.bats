#!/usr/bin/env bats
# `leaks --stacks`: the line that leaks, among others that allocate blocks of the same size.

# bats file_tags=slow

load ../helpers
load ../hotspot
load ../leaks

STACK='.suspects[0].stack'

setup() {
    common_setup
    need_breakpoints
}

# assert_line_in_c FUNCTION MARK: that is the innermost frame of the first site, which is the only one.
assert_line_in_c() {
    assert_json leaks.json '.suspects[0].sites | length == 1' \
        "${STACK}[0] | .function == \"$1\" and .line == $(line_of "$2" blocks.c) and .library == \"blocks\""
}

@test "malloc, calloc, posix_memalign and a mapped block each have their line" {
    local mode
    for mode in plain text aligned mapped; do
        start_subject blocks mappings $mode
        find_leaks 1 4 --stacks
        assert_line_in_c leak_$mode $mode
        assert_line "    leak_$mode at blocks.c:$(line_of $mode blocks.c) in blocks"
        kill "$SUBJECT"
    done
}

@test "a line whose blocks are alike and live for 100 ms is not blamed" {
    start_subject blocks alike
    find_leaks 1 6 --stacks
    assert_line_in_c leak_plain plain
    assert_json leaks.json '.suspects[0].sites[0] | .certain and .kept_blocks == .sampled_blocks'
}

@test "a leak that never takes new memory, but a block that churn has just freed, is found" {
    start_subject blocks cached
    find_leaks 1 20 --stacks
    assert_json leaks.json "${STACK}[0].line == $(line_of cached blocks.c)"
}

@test "a line that leaks only on an error path is named, but not as certain" {
    start_subject blocks error
    find_leaks 1 5 --stacks
    assert_line_in_c leak_on_error error
    assert_json leaks.json '.suspects[0].sites[0] | (.certain | not) and .kept_blocks < .sampled_blocks'
    assert_output --partial 'Perhaps from here'
}

@test "one call in 100,000 is found through its wrapper, within the budget" {
    start_subject blocks loop
    find_leaks 1 20 --stacks
    assert_frames leaks.json "$STACK" 'allocate:[0-9]+' "leak_in_loop:$(line_of loop blocks.c)"
    assert_json leaks.json '.breakpoints.hits > 0' '.breakpoints.cost_seconds < 0.02 * .duration_seconds'
}

@test "the samples of a process that ends count as kept, not as freed with it" {
    start_subject blocks plain
    background sh -c "sleep 7; kill $SUBJECT"
    find_leaks 1 10 --stacks
    assert_warning leaks.json target_ended
    assert_line_in_c leak_plain plain
    assert_json leaks.json '.suspects[0].sites[0].certain'
}

@test "a process without a suspect gets no breakpoint" {
    start_subject blocks churn
    find_leaks 0 3 --stacks
    assert_json leaks.json '.breakpoints == {hits: 0, cost_seconds: 0}'
}

has_breakpoints() {
    [[ $(readlink /proc/"$1"/fd/* 2>/dev/null) == *perf_event* ]]
}

@test "the process survives our being killed in a window, and its code is as it was" {
    start_subject blocks plain
    local code finder
    code=$(grep -v ' rw-p ' "/proc/$SUBJECT/maps")
    background memrecorder leaks --pid "$SUBJECT" --duration 8s --stacks
    finder=$STARTED
    sleep 1 # the first breakpoint is a trial on ourselves
    wait_until has_breakpoints "$finder"
    kill -KILL "$finder"
    wait_until has_ended "$finder"

    assert_equal "$(grep -v ' rw-p ' "/proc/$SUBJECT/maps")" "$code"
    assert_equal "$(awk '/^[0-9a-f]+-/ { code = $2 ~ /x/ } code && /^Anonymous/ { sum += $2 }
        END { print sum }' "/proc/$SUBJECT/smaps")" 0
    kill -USR1 "$SUBJECT"
    await leaked
}

@test "an ordinary user gets the stack in a process of their own, where perf allows it" {
    (($(</proc/sys/kernel/perf_event_paranoid) <= 2)) || skip "kernel.perf_event_paranoid is above 2"
    use_nobody sys_ptrace
    start_subject "${AS_NOBODY[@]}" blocks plain
    run -1 "${AS_NOBODY[@]}" memrecorder leaks --pid "$SUBJECT" --duration 4s --stacks --json leaks.json
    assert_line_in_c leak_plain plain
}

@test "C++: the new that leaks, with another thread freeing the rest" {
    need g++
    g++ -O2 -g -pthread -o server "$SERVICES/server.cc"
    start_subject ./server 4
    find_leaks 1 8 --stacks
    assert_json leaks.json '.suspects[0].sites[0] |
        .function == "shop::open_session()" and .line == '"$(line_of leak leaks/server.cc)"
}

@test "HotSpot: the Java method behind a JNI leak, in a library that was deleted" {
    need_root
    use_java libdeleted.so
    start_subject "${SERVICE[@]}"
    assert [ ! -e libdeleted.so ]
    find_leaks 1 20 --stacks
    assert_java_frames leaks.json "$STACK"
}

@test "HotSpot: the method that makes an Inflater and never closes it" {
    use_java libservice.so inflaters
    start_subject "${SERVICE[@]}"
    find_leaks 1 10 --stacks
    assert_frames leaks.json "$STACK" 'Inflater.<init>:[0-9]+' \
        "Service.openStream:$(line_of inflater leaks/Service.java)" \
        "Service.handle:$(line_of stream leaks/Service.java)"
}

@test "a deleted library's exported function is named without the right to open it" {
    use_java libdeleted.so
    need setpriv
    local without=()
    ((EUID != 0)) || without=(setpriv --bounding-set '-sys_admin,-checkpoint_restore')
    start_subject "${without[@]}" "${SERVICE[@]}"
    run -1 "${without[@]}" memrecorder leaks --pid "$SUBJECT" --duration 10s --stacks --json leaks.json
    assert_frames leaks.json "$STACK" Java_Service_open:null
}

@test "Python: the line that keeps numpy's arrays, in a thread" {
    need_root # to run ahead of the thread
    use_python
    start_subject "${SERVICE[@]}"
    find_leaks 1 20 --stacks
    assert_python_frames leaks.json "$STACK"
}

@test "Go: the function behind a cgo call" {
    need_root
    use_go
    start_subject "${SERVICE[@]}"
    find_leaks 1 8 --stacks
    assert_frames leaks.json "$STACK" "main.openSession:$(line_of leak leaks/service.go)" 'main.main:[0-9]+'
}

@test "Node: the JavaScript function, from the perf map" {
    use_node
    start_subject "${SERVICE[@]}"
    find_leaks 1 5 --stacks
    rm "/tmp/perf-$SUBJECT.map"
    assert_frames leaks.json "$STACK" "openSession:$(line_of leak leaks/service.js)"
}
