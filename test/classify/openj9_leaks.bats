#!/usr/bin/env bats
# Native leaks of known size in a real OpenJ9: each shows in the right counter, and in no other.

load ../helpers
load ../recorder
load ../openj9

# leak KIND BLOCKS: leaves in grown.json by how much each counter and each call site grew.
leak() {
    start_vm -Xint Natives "$1" "$2" idle
    snapshot before.json
    touch go
    await 'done'
    snapshot
    jq -s 'map((.counters | map_values(.bytes)) + (.call_sites | map({(.site): .live_bytes}) | add))
        | .[0] as $before | .[1] | with_entries(.value -= ($before[.key] // 0))' \
        before.json snapshot.json >grown.json
}

UNSAFE=openj9.class_libraries.vm_class_libraries.sun_misc_unsafe

@test "a leak through Unsafe is the VM's, and has a call site" {
    leak unsafe 512
    assert_near grown.json ".\"$UNSAFE.other\"" '32 * MiB' 1%
    assert_near grown.json .malloc_by_vm '32 * MiB' MiB
    assert_near grown.json .malloc_outside_vm 0 '256 * KiB'
    assert_json snapshot.json '.call_sites[0] | (.site | test("^[a-zA-Z_]+.c(pp)?:[0-9]+$")) and
        .blocks >= 512 and .blocks < 520'
    assert_near snapshot.json '.call_sites[0].live_bytes' '32 * MiB' 1%
    # The list has only the largest sites, and those below 4 GiB too.
    assert_near snapshot.json '[.call_sites[].live_bytes] | add' .counters.malloc_by_vm.bytes 10%
}

@test "a leak of direct buffers has its own counter" {
    leak direct 512
    assert_near grown.json ".\"$UNSAFE.direct_byte_buffers\"" '32 * MiB' 1%
    assert_near grown.json .malloc_outside_vm 0 '256 * KiB'
}

# zlib takes 256 KiB for its window and tables, and 6 KiB for its state.
@test "a leak of Deflaters is outside the VM" {
    leak deflater 128
    assert_near grown.json .malloc_outside_vm '128 * 262 * KiB' 2%
    assert_near grown.json .malloc_by_vm 0 MiB
}

build_jni_library() {
    need cc
    cc -shared -fPIC -o libnatives.so -x c - <<<'#include <stdlib.h>
        void *Java_Natives_malloc(void *env, void *class, long bytes) { return malloc(bytes); }'
}

@test "a leak in JNI code is outside the VM" {
    build_jni_library
    leak jni 512
    assert_near grown.json .malloc_outside_vm '32 * MiB' 1%
    assert_near grown.json .malloc_by_vm 0 MiB
}

@test "a recording of a busy VM shows a leak in JNI code" {
    build_jni_library
    start_vm Natives jni 512 busy
    attach --detail full
    await_report '.counters.malloc_outside_vm.stats != null'
    touch go
    await_report '.counters.malloc_outside_vm.stats | (.last_bytes - .first_bytes - 32 * MiB | fabs) < MiB'
}

has_figure_for_outside() {
    snapshot && [[ $(json snapshot.json .counters.malloc_outside_vm.bytes) != null ]]
}

@test "with no JNI code, little is outside the VM, whatever the VM maps itself" {
    local flag
    for flag in -Xgcpolicy:{gencon,balanced,optthruput} -Xnocompressedrefs \
        "-Xshareclasses:cacheDir=$SCRATCH"; do
        start_vm -Xjit:optLevel=cold "$flag" Server 16 idle
        wait_until has_figure_for_outside
        echo "$flag: $(json snapshot.json .counters.malloc_outside_vm.bytes)"
        assert_json snapshot.json '.counters.malloc_outside_vm.bytes | . > 0 and . < 3 * MiB'
        end_session "$SUBJECT"
    done
}
