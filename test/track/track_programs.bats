#!/usr/bin/env bats
# Real programs under --track: they behave as they do without it, and their libraries are named.

load ../helpers
load ../hotspot
load ../recorder

# assert_unchanged COMMAND...: the command prints the same in both modes as untracked. Leaves the
# report of --track=detail in report.json.
assert_unchanged() {
    local mode
    "$@" >plain.out
    [[ -s plain.out ]]
    for mode in summary detail; do
        memrecorder --track="$mode" --json report.json -- "$@" >tracked.out 2>summary.txt ||
            fail "$(cat summary.txt)"
        cmp plain.out tracked.out
        assert_json report.json 'all(.warnings[]; .code | startswith("track") | not)'
    done
}

assert_allocated_by() {
    assert_json report.json "any(.allocations.libraries[]; (.name | test(\"$1\")) and .allocated_bytes > $2)"
}

@test "a shell pipeline runs unchanged" {
    assert_unchanged bash -c 'seq 20000 | sort -r | sed s/1/one/ | gzip -n | cksum'
    assert_allocated_by '^sort$' MiB
    assert_allocated_by '^bash$' KiB
}

@test "gcc runs unchanged" {
    need gcc
    assert_unchanged gcc -O0 -D_GNU_SOURCE -S -o - "$ROOT/test/subjects/malloc_steps.c"
    assert_allocated_by '^cc1$' MiB
}

@test "Python, with threads and a child, runs unchanged" {
    need python3
    assert_unchanged python3 -c '
import concurrent.futures, json, subprocess, zlib
with concurrent.futures.ThreadPoolExecutor(4) as pool:
    print(sum(pool.map(lambda n: len(zlib.compress(json.dumps(list(range(n))).encode())), range(0, 20000, 2500))))
print(subprocess.check_output(["echo", "child"]))'
    assert_allocated_by python MiB
}

@test "Node runs unchanged" {
    need node
    assert_unchanged node -e '
        const text = JSON.stringify(Array.from({length: 2e4}, (_, i) => ({i})));
        require("zlib").gzip(text, (error, bytes) => console.log(error, bytes.length));
        console.log(require("child_process").execSync("echo child").toString());'
    assert_allocated_by node MiB
}

# assert_leak_before_teardown LIBRARY COMMAND...: the command keeps 30 MB more each second until
# there is a file "stop", and frees all of it as it exits.
assert_leak_before_teardown() {
    local suspect=".allocations.suspected_leaks[0] // {} |
        .live_bytes > 50e6 and (.name | test(\"$1\"))"
    rm -f stop run.jsonl
    launch --track --interval 50ms -- "${@:2}"
    await_report "$suspect and .live_bytes > 60e6" # a little of it stays to the end
    touch stop
    await_exit 0
    assert_json report.json "$suspect and .freed_at_exit_bytes > 50e6"
}

@test "a leak in Python or Node is reported, though both free it as they exit" {
    need python3 node
    assert_leak_before_teardown python python3 -c '
import os, time
print("ready", os.getpid(), flush=True)
kept, start = [], time.monotonic()
while not os.path.exists("stop"):
    while len(kept) < 30 * (time.monotonic() - start): kept.append(bytes(1000000))
    time.sleep(0.02)'
    assert_leak_before_teardown node node -e '
        console.log("ready " + process.pid);
        const kept = [], start = performance.now();
        const timer = setInterval(() => {
            while (kept.length < 0.03 * (performance.now() - start)) kept.push(Buffer.alloc(1e6));
            if (require("fs").existsSync("stop")) clearInterval(timer);
        }, 20);'
}

# assert_inflaters_are_named VM-LIBRARY JAVA-FLAG...: runs the java on PATH.
assert_inflaters_are_named() {
    local vm=$1 line
    shift
    line=$(grep -n 'the leak' "$ROOT/test/subjects/jni/keeper.c" | cut -d: -f1)
    cc -O1 -g -shared -fPIC "$ROOT/test/subjects/jni/keeper.c" -o libkeeper.so
    assert_unchanged java -Xmx64m "$@" Inflaters "$SCRATCH/libkeeper.so" 1000

    local live='.allocations.libraries | map({(.name): .live_bytes}) | add'
    # zlib takes 7 KiB for a stream and 32 KiB for its window, and glibc 32 KiB for an open folder.
    assert_near report.json "$live | .[\"libzip.so\"]" '1000 * 39 * KiB' 3%
    assert_near report.json "$live | .[\"libnio.so\"]" '100 * 32 * KiB' 5%
    assert_json report.json "$live | .[\"libkeeper.so\"] == 1000 * 10000 and .[\"$vm\"] > MiB" \
        '.allocations.libraries[0].name == "libzip.so"' \
        'any(.allocations.sites[0].stack[]; .function | startswith("Java_java_util_zip_Inflater_"))' \
        "any(.allocations.sites[]; .function == \"Java_Inflaters_keep\" and .line == $line)"
}

@test "HotSpot: leaked Inflaters are libzip's, beside libnio, a JNI library and the VM" {
    need_class Inflaters
    assert_inflaters_are_named libjvm.so -XX:TieredStopAtLevel=1 -XX:+UseSerialGC
}

@test "OpenJ9: leaked Inflaters are libzip's, beside libnio, a JNI library and the VM" {
    [[ -n ${OPENJ9_HOME-} ]] || skip "needs an OpenJ9 JDK in OPENJ9_HOME"
    PATH=$OPENJ9_HOME/bin:$PATH
    export OPENJ9_JAVA_OPTIONS=-Xshareclasses:none
    javac -d . "$ROOT/test/subjects/Inflaters.java"
    assert_inflaters_are_named libj9prt29.so -cp .
}
