#!/usr/bin/env bats
# A JVM whose libraries are not at the paths that smaps gives.

load ../helpers
load ../recorder
load ../hotspot

setup() {
    common_setup
    need_root
    need_jdk
    use_nobody
    cp -r "$CLASSPATH" classes
    chmod -R a+rX classes
}

# The container has the JDK at $SCRATCH/jdk, where the host has another libjvm.so.
start_container() {
    need_namespaces
    need pivot_root
    local library
    library=$(cd "$HOME_OF_JDK" && find . -name libjvm.so -path '*/server/*')
    install -D "$BUILD/test/subjects/actor" "jdk/$library"
    mkdir root
    cat >enter <<'END'
mount -t tmpfs -o mode=755 none root
mkdir -p root/proc root/old "root$PWD/jdk" "root$PWD/classes"
mkdir -m 1777 root/tmp
for folder in /bin /dev /etc /lib /lib64 /sbin /usr; do
    [ -d $folder ] && mkdir root$folder && mount --rbind $folder root$folder
done
mount --bind "$1" "root$PWD/jdk"
mount --bind classes "root$PWD/classes"
mount -t proc proc root/proc
pivot_root root root/old
cd "$PWD"
umount -l /old
shift
exec "$@"
END
    start_subject unshare --pid --mount --fork --kill-child sh -e enter "$HOME_OF_JDK" \
        "${AS_NOBODY[@]}" jdk/bin/java -cp classes -Xmx512m -XX:+UseG1GC Server 16 idle
    SUBJECT=$(ps -o pid= --ppid "$SUBJECT" | tr -d ' ')
    grep -qE '^NSpid:.*\s1$' "/proc/$SUBJECT/status"
    grep -qF " $SCRATCH/jdk/${library#./}" "/proc/$SUBJECT/maps"
}

start_own_jvm() {
    copy_jdk
    start_subject "${AS_NOBODY[@]}" jdk/bin/java -cp classes -Xmx512m -XX:+UseG1GC Server 16 idle
}

need_no_yama() {
    ! grep -qs "[1-9]" /proc/sys/kernel/yama/ptrace_scope || skip "needs ptrace_scope 0"
}

# snapshot FILE [PREFIX...]
snapshot() {
    run -0 "${@:2}" memrecorder snapshot --pid "$SUBJECT" --json "$1"
    assert_sound_snapshot "$1"
    assert_json "$1" '.target.runtime == "hotspot"'
}

record_as_root() {
    # shellcheck disable=SC2034 # attach reads it
    local AS_NOBODY=()
    record_walks 1
}

assert_read_from_tables() {
    assert_json "$1" '.warnings == []' '.categories.heap.reserved_bytes == 512 * MiB' \
        '[.ranges[] | select(.category | IN("heap", "code_cache", "class_segments")).evidence]
            | unique == ["runtime"]' \
        'any(.ranges[]; .category == "thread_stacks" and (.label | startswith("VM Thread")))'
}

# assert_same_extent BEFORE AFTER CATEGORY...
assert_same_extent() {
    local category
    for category in "${@:3}"; do
        assert_near "$2" ".categories.$category.reserved_bytes" \
            "$(json "$1" ".categories.$category.reserved_bytes")" 1% || return
    done
}

@test "a JVM in a container is read through its own root, by root and by its user" {
    start_container
    snapshot snapshot.json
    assert_read_from_tables snapshot.json
    record_as_root
    assert_json report.json '.categories.heap.rss.peak_bytes > 16 * MiB'

    need_no_yama
    snapshot by-user.json "${AS_NOBODY[@]}"
    assert_read_from_tables by-user.json
}

@test "root reads a JVM whose JDK was upgraded as before" {
    start_own_jvm
    snapshot before.json
    upgrade_jdk
    snapshot after.json
    assert_read_from_tables after.json
    assert_same_extent before.json after.json code_cache class_segments libraries
}

@test "an ordinary user reads a JVM whose JDK was upgraded from its resident pages, with a warning" {
    need_no_yama
    start_own_jvm
    snapshot before.json "${AS_NOBODY[@]}"
    assert_read_from_tables before.json
    upgrade_jdk
    snapshot after.json "${AS_NOBODY[@]}"
    assert_warning after.json file_unreachable
    refute_warning after.json hotspot_stripped
    assert_same_extent before.json after.json heap code_cache libraries
    # Only the program headers tell where the bss ends.
    assert_json after.json 'any(.ranges[]; .evidence == "header" and (.label | endswith("libjvm.so")))'
}
