# What the files in this folder load. `make test-cross` runs them, with the build for arm64 in $ARM64.

load ../helpers

ARM64=$(cd "$ROOT" && realpath -m "${ARM64:-$BUILD/arm64}")
export QEMU_LD_PREFIX=$ARM64/sysroot
# Return addresses are signed, with a hash that is quick to emulate. SVE faults in pretended pages.
export QEMU_CPU=max,pauth-impdef=on,sve=off

arm64_cc() {
    aarch64-linux-gnu-gcc --sysroot="$ARM64/sysroot" -D_GNU_SOURCE -pthread -I"$ROOT/lib" "$@"
}

arm64_memrecorder() {
    qemu-aarch64 "$ARM64/memrecorder" "$@"
}
