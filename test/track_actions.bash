# For the tests that trim or page out through the tracker. Load helpers and recorder first.
# $TRACKED is a command prefix that preloads the tracker, and $THREAD asks for its thread.
# shellcheck disable=SC2034 # the tests read these variables

setup() {
    common_setup
    need_memory_access
    # Another user can read this copy, wherever the build is.
    cp "$BUILD/libmemrecorder-track.so" .
    TRACKER=$SCRATCH/libmemrecorder-track.so
    TRACKED=(env "LD_PRELOAD=$TRACKER")
    THREAD=MEMRECORDER_TRACK_THREAD=1
}

# use_allocator NAME: preloads that allocator too, set never to give pages back by itself.
use_allocator() {
    local library settings=()
    case $1 in
    glibc) return ;;
    jemalloc) library=libjemalloc.so.2 settings=("MALLOC_CONF=dirty_decay_ms:-1") ;;
    tcmalloc) library=libtcmalloc_minimal.so.4 settings=(TCMALLOC_RELEASE_RATE=0) ;;
    mimalloc)
        library=libmimalloc.so.2
        settings=(MIMALLOC_DECOMMIT_DELAY=600000 MIMALLOC_PURGE_DELAY=600000)
        ;;
    scudo)
        library=$(compgen -G "/usr/lib/llvm-*/lib/clang/*/lib/linux/*scudo_standalone-$(arch).so") ||
            skip "needs Scudo, from libclang-rt-dev"
        library=${library%%$'\n'*} settings=(SCUDO_OPTIONS=release_to_os_interval_ms=-1)
        ;;
    esac
    [[ -z $(env "LD_PRELOAD=$library" true 2>&1) ]] || skip "needs $library"
    TRACKED=(env "LD_PRELOAD=$TRACKER:$library" "${settings[@]}")
}

assert_intact() {
    advance
    await intact
}

# record OPTION... -- COMMAND...: launches a command that prints its pid.
record() {
    start_subject memrecorder --interval 100ms --disclaim-after 100ms --cpu-budget 100% \
        -o run.jsonl --json report.json "$@"
    RECORDER=$SUBJECT
    follow pid
}
