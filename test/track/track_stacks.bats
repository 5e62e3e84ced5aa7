#!/usr/bin/env bats
# Call stacks under --track=detail: how they are captured, and how they are named.

load ../helpers
load ../hotspot
load ../recorder

SOURCES=$ROOT/test/subjects/stacks
OPTIMIZED=(-O2 -g -fomit-frame-pointer -D_GNU_SOURCE -pthread "-Wl,--build-id")
LEAK='.allocations.sites[0]'

build_places() {
    "${COMPILER:-cc}" "${OPTIMIZED[@]}" "$@" -o places "$SOURCES/places.c" -ldl
}

# build_plugin FILE FUNCTION [FLAG...]
build_plugin() {
    cc "${OPTIMIZED[@]}" -shared -fPIC -DNAME="$2" "${@:3}" -o "$1" "$SOURCES/plugin.c"
}

# build_oracle FILE [FLAG...]: a library that compares the tracker's unwinder with libgcc's.
build_oracle() {
    cc -O1 -D_GNU_SOURCE -pthread -shared -fPIC -Wl,-z,now -I"$ROOT/lib" -o "$@" \
        "$SOURCES/oracle.c" "$ROOT"/lib/track/{preload/stack,unwind}/*.c
}

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    build_places
    build_oracle oracle.so
}

setup() {
    common_setup
    cp "$BATS_FILE_TMPDIR"/{places,oracle.so} .
}

# assert_agreement FRAMES COMMAND...: the two unwinders agree on every frame of the command's that
# they compare, and there are at least that many.
assert_agreement() {
    rm -f agreed
    AGREED=$PWD/agreed LD_PRELOAD=$PWD/oracle.so "${@:2}" >/dev/null
    assert [ "$(sort -n agreed | tail -n 1)" -ge "$1" ]
}

track() {
    memrecorder --track=detail --track-sample 1 --json out.json -- "$@" >out.txt
}

# line_of MARK [FILE]: the number of the line that has the comment "line: MARK".
line_of() {
    grep -n "line: $1 " "$SOURCES/${2:-places.c}" | cut -d : -f 1
}

# assert_stack FUNCTIONS: the largest site's stack starts with these, given as JSON.
assert_stack() {
    assert_json out.json "[$1] as \$names | [$LEAK.stack[].function][:\$names | length] == \$names"
}

assert_inlined_calls_have_lines() {
    assert_stack '"leak", "inner", "middle", "outer", "main"'
    assert_equal "$(json out.json "[$LEAK.stack[:5][].line] | join(\" \")")" \
        "$(for mark in leak inner middle outer main; do line_of $mark; done | xargs)"
    assert_json out.json "$LEAK | .live_bytes == MiB and .library == \"places\"" \
        "all($LEAK.stack[:5][]; .file | endswith(\"/stacks/places.c\"))"
}

assert_only_offsets() {
    assert_json out.json "$LEAK | .library == \"places\" and .file == null and .line == null" \
        "$LEAK.function | test(\"^0x[0-9a-f]+$\")"
}

# live_in FUNCTION: a filter for the bytes of its sites.
live_in() {
    echo "([.allocations.sites[] | select(.function == \"$1\").live_bytes] | add)"
}

@test "stacks are libgcc's, with and without _dl_find_object" {
    build_plugin libone.so one
    for variant in with without; do
        [[ $variant == with ]] || build_oracle oracle.so -DMR_WITHOUT_DL_FIND_OBJECT
        for mode in inlined deep realigned signal coroutine generated; do
            assert_agreement 2 ./places $mode
        done
        assert_agreement 50 ./places plugins 1 ./libone.so
        assert_agreement 10000 bash -c 'echo {1..1000}'
    done
}

@test "stacks are libgcc's in Node and in a JVM" {
    need node java
    assert_agreement 10000 node -e 1
    assert_agreement 10000 java -Xint -XX:+UseSerialGC -version
}

@test "optimized code without frame pointers has its inlined calls, files and lines" {
    for flag in -gdwarf-5 "-gdwarf-4 -gz -no-pie" -flto; do
        # shellcheck disable=SC2086
        build_places $flag
        track ./places inlined
        assert_inlined_calls_have_lines
    done
}

@test "clang's code has its inlined calls, files and lines, though it has no index of addresses" {
    need clang
    COMPILER=clang build_places
    track ./places inlined
    assert_inlined_calls_have_lines
}

@test "C++ names are demangled, and std::string does not take the blame" {
    need g++
    g++ "${OPTIMIZED[@]}" -o shop "$SOURCES/shop.cc"
    track ./shop
    assert_json out.json "$LEAK | .library == \"shop\" and .live_bytes > MiB" \
        "any($LEAK.stack[]; .line == $(line_of lambda shop.cc) and
            (.function | startswith(\"shop::Cache<int>::fill(int)::{lambda()\")))" \
        "any($LEAK.stack[]; .function == \"shop::Cache<int>::fill(int)\")" \
        '.allocations.libraries[0].name == "shop"'
}

@test "without DWARF there are functions, and without symbols offsets that addr2line takes" {
    cp places whole
    strip --strip-debug places
    track ./places inlined
    assert_stack '"leak", "outer", "main"'
    assert_json out.json "$LEAK | .file == null and .line == null"

    strip places
    track ./places inlined
    assert_only_offsets
    run addr2line -e whole "$(json out.json "$LEAK.function")"
    assert_output --regexp "places.c:$(line_of leak)\b"
}

@test "a separate debug file is found by its link, if it is of the same build" {
    for id in sha1 none; do
        build_places -O1 -Wl,--build-id=$id
        objcopy --only-keep-debug places other.debug
        build_places -Wl,--build-id=$id
        mkdir -p .debug
        objcopy --only-keep-debug --compress-debug-sections places .debug/places.debug
        objcopy --strip-all --add-gnu-debuglink=.debug/places.debug places
        track ./places inlined
        assert_inlined_calls_have_lines

        mv other.debug .debug/places.debug
        track ./places inlined
        assert_only_offsets
    done
}

@test "a debug file that is a FIFO, or names one, holds nothing up" {
    mkfifo fifo
    printf '%s\0%s' "$PWD/fifo" 01234567890123456789 >altlink
    objcopy --add-section .gnu_debugaltlink=altlink places
    track ./places inlined
    assert_stack '"leak", "outer", "main"'

    objcopy --only-keep-debug places places.debug
    objcopy --strip-all --add-gnu-debuglink=places.debug places
    mv fifo places.debug
    track ./places inlined
    assert_only_offsets
}

@test "debug information that dwz has split is put together" {
    need dwz
    cp places twin
    dwz -m common.debug -M common.debug places twin
    track ./places inlined
    assert_inlined_calls_have_lines
}

@test "a container's library is named from its own files, by build id" {
    need_namespaces
    [[ -d /usr/lib/debug ]] || skip "needs /usr/lib/debug to mount on"
    mkdir -p private outside
    build_plugin outside/libone.so inside
    id=$(readelf -n outside/libone.so | sed -n 's/.*Build ID: //p')
    mkdir -p "debug/.build-id/${id:0:2}"
    objcopy --only-keep-debug outside/libone.so "debug/.build-id/${id:0:2}/${id:2}.debug"
    strip outside/libone.so
    build_plugin private/libone.so outside
    cat >contained <<'END'
mount --bind outside private && mount --bind debug /usr/lib/debug &&
    exec ./places stay "$PWD/private/libone.so"
END
    start_subject "${UNSHARE[@]}" --mount env LD_PRELOAD="$BUILD/libmemrecorder-track.so" \
        MEMRECORDER_TRACK=detail MEMRECORDER_TRACK_SAMPLE=1 sh contained
    attach
    await_report '.allocations.sites | length > 0'
    interrupt
    assert_json report.json "$(live_in inside) == 4096" \
        '.allocations.sites[] | select(.function == "inside").line > 0'
}

@test "libraries that were unloaded keep their names, though another took their address" {
    build_plugin libone.so one
    build_plugin libtwo.so two
    track ./places plugins 1100 ./libone.so ./libtwo.so
    assert_json out.json "$(live_in one) == 1100 * 4096" "$(live_in two) == 1100 * 4096" \
        '[.allocations.sites[] | select(.function == "two").library] | unique == ["libtwo.so"]' \
        '.allocations.overflow == 0'
    [[ $(grep -a '^0x' out.txt | uniq | wc -l) == 1 ]] || skip "the loader chose two addresses"
}

@test "a deep stack keeps its innermost frames" {
    track ./places deep
    assert_stack '"leak", "descend", "descend"'
    assert_json out.json "$LEAK.stack | length >= 32 and last.function == \"descend\""
}

@test "a stack leads out of a signal handler on a stack of its own" {
    track ./places signal
    assert_stack '"leak", "handler"'
    assert_json out.json "[$LEAK.stack[] | select(.library == \"places\").function][2:4] ==
        [\"interrupted\", \"main\"]"
}

@test "a coroutine's stack is followed through a realigned frame" {
    track ./places coroutine
    assert_stack '"leak", "inner", "middle", "outer", "realigned"'
    assert_json out.json "$LEAK.stack[5].library | startswith(\"libc\")"
}

@test "wrong unwind tables and generated code end a stack, not the program" {
    track ./places wrong-tables
    assert_json out.json "$(live_in leak) == 12 * MiB" \
        '[.allocations.sites[] | select(.function == "leak").stack[1].function] | unique ==
            ["false_signal", "no_progress", "past_the_stack", "unknown_operation",
             "wild_register", "wrong_slot"]'
    track ./places generated
    assert_json out.json "$LEAK | .function == \"leak\" and (.stack | length) == 2"
}

@test "a stack is taken while another thread holds the loader's lock, and after a fork then" {
    track ./places locked
    assert_json out.json "$(live_in leak) == 2 * MiB"
}

@test "the tracker neither offers nor uses libgcc's unwinder" {
    run nm -D "$BUILD/libmemrecorder-track.so"
    assert_line --regexp ' T malloc$'
    refute_line --regexp ' [TU] (_Unwind_|__register_frame)'
}

@test "a JNI function is named, and so are those that it calls" {
    need_class stacks/Jni
    build_plugin libnative.so lookup -Denter=Java_Jni_enter
    track java -Xmx32m -XX:+UseSerialGC Jni "$PWD/libnative.so"
    assert_json out.json "$(live_in lookup) == 10000 * 4096" \
        '[.allocations.sites[] | select(.function == "lookup") | .library, .stack[1].function]
            | unique == ["Java_Jni_enter", "libnative.so"]'
}
