# A JVM to look at, and a second opinion on it: the ranges that its own Native Memory Tracking
# lists, with their resident pages counted through pagemap. JAVA_HOME chooses the JDK; without it,
# the one on PATH is used. Load helpers first.

# need_jdk: puts the JDK first on PATH, its major version in $JDK, and Server on the class path.
need_jdk() {
    [[ -z ${JAVA_HOME-} ]] || PATH=$JAVA_HOME/bin:$PATH
    need java javac
    unset JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS _JAVA_OPTIONS
    HOME_OF_JDK=$(realpath "$(command -v java)")
    HOME_OF_JDK=${HOME_OF_JDK%/bin/java}
    export CLASSPATH=${MEMRECORDER_TEST_CACHE:-$BATS_RUN_TMPDIR}/classes${HOME_OF_JDK//\//-}
    compile_class Server
    JDK=$(<"$CLASSPATH/version")
}

# need_class NAME...: need_jdk, with test/subjects/NAME.java on the class path too.
need_class() {
    local name
    need_jdk
    for name; do
        compile_class "$name"
    done
}

# compile_class NAME: compiles it once for all the files of a run.
compile_class() {
    local done=$CLASSPATH/${1##*/}.done
    [[ ! -e $done ]] || return 0
    mkdir -p "$CLASSPATH"
    (
        flock 9
        [[ ! -e $done ]] || exit 0
        [[ -e $CLASSPATH/version ]] ||
            javac -version 2>&1 | sed -nE 's/^javac (1\.)?([0-9]+).*/\2/p' >"$CLASSPATH/version"
        javac -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC -d "$CLASSPATH" "$ROOT/test/subjects/$1.java"
        : >"$done"
    ) 9>"$CLASSPATH.lock"
}

# jcmd is itself a JVM. These flags halve its cost.
jcmd() {
    command jcmd -J-Xint -J-XX:+UseSerialGC "$@"
}

# A JDK of our own in ./jdk. The launcher finds its home by real paths, so programs and libraries
# are copies; the rest is links.
copy_jdk() {
    cp -rs "$HOME_OF_JDK" jdk
    local file
    while read -r file; do
        cp --remove-destination "$HOME_OF_JDK/$file" "jdk/$file"
    done < <(find jdk/ \( -name java -o -name 'libj[lv]*.so' \) -xtype f -printf '%P\n')
    chmod -R a+rX jdk
}

# As a package manager does it: a new file under the old name.
upgrade_jdk() {
    local file
    while read -r file; do
        cp "$BUILD/test/subjects/actor" "$file.new"
        mv "$file.new" "$file"
    done < <(find jdk -type f)
    grep -q 'libjvm.so (deleted)' "/proc/$SUBJECT/maps"
}

# start_tracked_jvm FLAG...: a server at rest with 64 MiB of live heap.
start_tracked_jvm() {
    java "$@" -version 2>/dev/null || skip "JDK $JDK does not take $*"
    start_subject java -XX:NativeMemoryTracking=detail "$@" Server 64 idle
}

# A line "CATEGORY START-END" for each range that NMT lists, from lines such as
# [0x00007f4013000000 - 0x00007f4017000000] reserved 65536KB for Metaspace from
nmt_ranges() {
    jcmd "$SUBJECT" VM.native_memory detail | awk '
        BEGIN {
            category["Java Heap"] = "heap"
            category["Code"] = "code_cache"
            category["Class"] = category["Metaspace"] = "class_segments"
            category["Shared class space"] = "shared_classes"
            category["GC"] = "gc_data"
            category["Thread Stack"] = "thread_stacks"
        }
        /^\[0x[0-9a-f]+ - 0x[0-9a-f]+\] reserved / {
            kind = $0
            sub(/.* for /, "", kind)
            sub(/( from)? *$/, "", kind)
            print (kind in category ? category[kind] : "runtime_other"),
                substr($1, 4) "-" substr($3, 3, length($3) - 3)
        }'
}

# Turns lines "NAME START-END" into an object with the resident bytes of each name.
count_resident() {
    resident "$SUBJECT" | gojq -Rn '[inputs | split(" ")] | group_by(.[0])
        | map({(.[0][0]): map(.[2] | tonumber) | add}) | add // {}'
}

# The count stands still from before the snapshot to after it, or the two cannot be compared.
snapshot_at_rest() {
    count_resident <nmt.ranges >nmt.json
    "$@" memrecorder snapshot --pid "$SUBJECT" --json snapshot.json >snapshot.txt || return 0
    count_resident <nmt.ranges | cmp -s nmt.json -
}

# snapshot_beside_nmt [PREFIX...]: leaves snapshot.json, nmt.ranges, and NMT's bytes in nmt.json.
snapshot_beside_nmt() {
    nmt_ranges >nmt.ranges
    rm -f snapshot.json
    wait_until snapshot_at_rest "$@"
    assert_json nmt.json '.heap >= 64 * MiB'
    assert_sound_snapshot snapshot.json
}

# assert_agrees_with_nmt CATEGORY...: to 128 KiB, for what only one side knows of, such as the
# launcher's own stack.
assert_agrees_with_nmt() {
    local category
    for category; do
        assert_near snapshot.json ".categories.$category.rss_bytes // 0" \
            "$(json nmt.json ".$category // 0")" '128 * KiB' || return
    done
}

# No resident page that NMT lists is in another category, unless one that admits to not knowing.
# The JVM's odds and ends include a file, hsperfdata, which may well be called one.
assert_nothing_contradicts_nmt() {
    local theirs
    theirs=$(gojq -Rcn '[inputs | split(" ") | [.[0]] + (.[1] | split("-"))]' nmt.ranges)
    json snapshot.json "($theirs | map([.[0], (.[1, 2] | address)])) as \$theirs | .ranges[]
        | select(.category | IN(\"unknown\", \"runtime_other\") | not)
        | . as {\$category, \$evidence} | [.start, .end | address] as [\$start, \$stop]
        | \$theirs[] | select(.[1] < \$stop and .[2] > \$start) as [\$kind, \$from, \$to]
        | select(\$kind != \$category and (\$kind != \"runtime_other\" or \$evidence != \"name\"))
        | \"\(\$kind)_called_\(\$category) \([\$start, \$from] | max)-\([\$stop, \$to] | min)\"" >contradicted
    count_resident <contradicted >contradicted.json
    assert_json contradicted.json 'all(. == 0)'
}
