# A real OpenJ9 to look at: the JDK in OPENJ9_HOME. Load helpers first.

setup() {
    common_setup
    [[ -n ${OPENJ9_HOME-} ]] || skip "needs an OpenJ9 JDK in OPENJ9_HOME"
    need_memory_access
    PATH=$OPENJ9_HOME/bin:$PATH
    unset JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS _JAVA_OPTIONS OPENJ9_JAVA_OPTIONS
    export CLASSPATH=$BATS_RUN_TMPDIR/classes-openj9
    mkdir -p "$CLASSPATH"
    [[ -e $CLASSPATH/Natives.class ]] ||
        javac -J-Xshareclasses:none -d "$CLASSPATH" "$ROOT"/test/subjects/{Server,Natives}.java
}

# start_vm [FLAG...] CLASS ARGUMENT...: with no shared cache, unless a flag asks for one.
start_vm() {
    start_subject java -Xshareclasses:none -Xmx512m -Dcom.ibm.tools.attach.enable=no \
        "-Xdump:java:defaults:file=$SCRATCH/javacore.txt" "$@"
}

snapshot() {
    memrecorder snapshot --pid "$SUBJECT" --json "${1:-snapshot.json}" >snapshot.txt
}
