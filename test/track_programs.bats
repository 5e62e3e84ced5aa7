#!/usr/bin/env bats
# Real programs under --track: they do as they would without it, and their libraries are named.

load helpers
load hotspot

# assert_unchanged COMMAND...: leaves the report of --track=detail in report.json.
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

@test "a shell pipeline" {
    assert_unchanged bash -c 'seq 100000 | sort -r | sed s/1/one/ | gzip -n | cksum'
    assert_allocated_by '^sort$' MiB
    assert_allocated_by '^bash$' KiB
}

@test "gcc" {
    need gcc
    assert_unchanged gcc -O2 -D_GNU_SOURCE -S -o - "$ROOT/test/subjects/tenant.c"
    assert_allocated_by '^cc1$' MiB
}

@test "Python, with threads and a child" {
    need python3
    assert_unchanged python3 -c '
import concurrent.futures, json, subprocess, zlib
with concurrent.futures.ThreadPoolExecutor(4) as pool:
    print(sum(pool.map(lambda n: len(zlib.compress(json.dumps(list(range(n))).encode())), range(0, 20000, 500))))
print(subprocess.check_output(["echo", "child"]))'
    assert_allocated_by python MiB
}

@test "Node" {
    need node
    assert_unchanged node -e '
        const text = JSON.stringify(Array.from({length: 1e5}, (_, i) => ({i})));
        require("zlib").gzip(text, (error, bytes) => console.log(error, bytes.length));
        console.log(require("child_process").execSync("echo child").toString());'
    assert_allocated_by node MiB
}

# assert_leak_before_teardown LIBRARY COMMAND...: it keeps 60 blocks of 1 MB, and frees them at exit.
assert_leak_before_teardown() {
    memrecorder --track --interval 100ms --json report.json -- "${@:2}" 2>summary.txt
    assert_json report.json ".allocations.suspected_leaks[0] | (.name | test(\"$1\")) and
        .live_bytes > 50e6 and .freed_at_exit_bytes > 50e6"
}

@test "a leak in Python or Node is reported, though both free it as they exit" {
    need python3 node
    assert_leak_before_teardown python python3 -c '
import time
kept = []
for _ in range(60): kept.append(bytearray(1000000)); time.sleep(0.05)'
    assert_leak_before_teardown node node -e '
        const kept = [];
        const timer = setInterval(() => kept.push(Buffer.alloc(1e6)) < 60 || clearInterval(timer), 50);'
}

# assert_inflaters_are_named VM-LIBRARY JAVA-FLAG...: with the java and javac on PATH.
assert_inflaters_are_named() {
    local vm=$1 line
    shift
    line=$(grep -n 'the leak' "$ROOT/test/subjects/jni/keeper.c" | cut -d: -f1)
    cc -O1 -g -shared -fPIC "$ROOT/test/subjects/jni/keeper.c" -o libkeeper.so
    javac -d . "$ROOT/test/subjects/Inflaters.java"
    assert_unchanged java -Xmx64m "$@" -cp . Inflaters "$SCRATCH/libkeeper.so" 1000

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
    need_jdk
    assert_inflaters_are_named libjvm.so
}

@test "OpenJ9: the same" {
    [[ -n ${OPENJ9_HOME-} ]] || skip "needs an OpenJ9 JDK in OPENJ9_HOME"
    PATH=$OPENJ9_HOME/bin:$PATH
    export OPENJ9_JAVA_OPTIONS=-Xshareclasses:none
    assert_inflaters_are_named libj9prt29.so
}
