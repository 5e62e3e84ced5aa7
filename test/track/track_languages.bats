#!/usr/bin/env bats
# Stacks under --track=detail that go on into Java, Python, Go and JavaScript, and deleted libraries.

load ../helpers
load ../hotspot
load ../recorder
load ../leaks

STACK='.allocations.sites[0].stack'

# Records the service until its leak is larger than anything else that it holds.
track_service() {
    background memrecorder --track=detail --track-sample 64K --interval 250ms --cpu-budget 50% \
        -o run.jsonl -- "${SERVICE[@]}" >summary.txt 2>&1
    RECORDER=$STARTED await_report '.allocations.sites[0].live_bytes > 12 * MiB'
    memrecorder report run.jsonl --json report.json >text
}

@test "HotSpot: compiled and inlined methods have their lines" {
    use_java
    track_service
    assert_java_frames report.json "$STACK"
    assert_json report.json '.allocations.sites[0] | .library == "libservice.so"' \
        "${STACK}[2] | .library == \"[java]\" and .file == \"Service.java\""
    grep -q "MiB  Service.openSession at Service.java:$(line_of leak leaks/Service.java) via Java_Service_open" text
}

@test "HotSpot: an interpreted method that makes an Inflater and never closes it" {
    use_java libservice.so inflaters
    SERVICE=(java -Xint "${SERVICE[@]:1}")
    track_service
    assert_frames report.json "$STACK" Java_java_util_zip_Inflater_init:.* java.util.zip.Inflater.init:null
    assert_frames report.json "$STACK" 'Inflater.<init>:[0-9]+' \
        "Service.openStream:$(line_of inflater leaks/Service.java)"
}

@test "a library that is deleted after loading keeps its names, and for root its lines" {
    use_java libdeleted.so
    track_service
    assert [ ! -e libdeleted.so ]
    assert_json report.json '.allocations.sites[0] | .function == "Java_Service_open" and .library == "libdeleted.so"'
    ((EUID != 0)) || assert_java_frames report.json "$STACK"
}

@test "a deleted library keeps its exported names after the process has exited" {
    cc -O2 -g -shared -fPIC -o libgone.so "$ROOT/test/subjects/leaks/service.c"
    cc -x c -o short - -L. -lgone -Wl,-rpath,"$PWD" <<'END'
#include <unistd.h>
long Java_Service_open(void *, void *, int);
int main(void) { unlink("libgone.so"); Java_Service_open(0, 0, 1 << 20); _exit(0); }
END
    memrecorder --track=detail --track-sample 1 --json report.json -- ./short >text
    assert_json report.json '.allocations.sites[0].function == "Java_Service_open"'
    refute_warning report.json track_symbols
}

@test "Python: the frames of a thread follow those of the extension" {
    use_python
    track_service
    assert_python_frames report.json "$STACK"
    grep -qE "MiB  (Café.)?open_session at service.py:$(line_of leak leaks/service.py) via " text
}

@test "Python: a generator, a long function and a path that is not ASCII" {
    need "${PYTHON:-python3}"
    mkdir 日本
    { printf 'def grow():\n' && printf '    x = 1\n%.0s' {1..300} && printf '\n%.0s' {1..300} &&
        printf '    yield bytearray(8 << 20)\nkept = list(grow())\nimport os\nos._exit(0)\n'; } >日本/long.py
    memrecorder --track=detail --json report.json -- "${PYTHON:-python3}" "$PWD/日本/long.py" >text
    assert_frames report.json "$STACK" grow:602 '<module>:603'
    assert_json report.json "$STACK | last.file == \"$PWD/日本/long.py\""
}

@test "Go: the function behind a cgo call, in a stripped program" {
    use_go -ldflags='-s -w'
    track_service
    assert_frames report.json "$STACK" "main.openSession:$(line_of leak leaks/service.go)" 'main.main:[0-9]+'
    grep -q 'MiB  main.openSession at service.go' text
}

@test "Node: the JavaScript function, from the perf map" {
    use_node
    track_service
    rm "/tmp/perf-$(json report.json .target.pid).map"
    assert_frames report.json "$STACK" "openSession:$(line_of leak leaks/service.js)"
    assert_json report.json "any(${STACK}[]; .library == \"[javascript]\" and (.file | endswith(\"/service.js\")))"
}
