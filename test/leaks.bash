# Programs that leak among churn, for `leaks` and for the tracker. Load helpers and hotspot first.
# shellcheck disable=SC2034 # the tests use SERVICE

SERVICES=$ROOT/test/subjects/leaks

# line_of MARK FILE: the number of the line of a subject that has the comment "line: MARK".
line_of() {
    grep -nE "line: $1( |$)" "$ROOT/test/subjects/$2" | cut -d : -f 1
}

# find_leaks STATUS SECONDS [OPTION...]: looks at $SUBJECT, into leaks.json and $output.
find_leaks() {
    run "-$1" memrecorder leaks --pid "$SUBJECT" --duration "$2s" --json leaks.json "${@:3}"
}

need_breakpoints() {
    need_memory_access
    memrecorder doctor --json doctor.json >/dev/null || :
    [[ $(json doctor.json '.checks[] | select(.name == "breakpoints").status') == ok ]] ||
        skip "needs hardware breakpoints"
}

# Each of these sets the array SERVICE to a command, which leaks a few MiB a second.

# use_java [LIBRARY [inflaters]]
use_java() {
    need_class leaks/Service
    cc -O2 -g -shared -fPIC -o "${1:-libservice.so}" "$SERVICES/service.c"
    SERVICE=(java -Xmx64m -XX:+UseSerialGC Service "$PWD/${1:-libservice.so}" 2 "${@:2}")
}

# Debian's numpy is not seen by another Python that comes first on PATH.
use_python() {
    local python=${PYTHON:-python3}
    [[ -v PYTHON ]] || ! /usr/bin/python3 -c 'import numpy' 2>/dev/null || python=/usr/bin/python3
    need "$python"
    SERVICE=(env OPENBLAS_NUM_THREADS=1 "$python" "$SERVICES/service.py" 2)
}

# use_go [FLAG...]
use_go() {
    need "${GO:-go}"
    GOCACHE=${GOCACHE:-${MEMRECORDER_TEST_CACHE:-$SCRATCH}/go} GOTOOLCHAIN=local CGO_ENABLED=1 CC=cc \
        "${GO:-go}" build "$@" -o service "$SERVICES/service.go"
    SERVICE=(./service)
}

use_node() {
    need "${NODE:-node}"
    SERVICE=("${NODE:-node}" --perf-basic-prof --interpreted-frames-native-stack "$SERVICES/service.js")
}

# assert_frames FILE STACK FUNCTION:LINE...: the stack has these one after the other. A function may
# have its class or its module before it.
assert_frames() {
    local wanted
    wanted=$(printf ' [^ ]*%s' "${@:3}")
    assert_json "$1" "[$2[] | \" \\(.function):\\(.line)\"] | add + \" \" | test(\"$wanted \")"
}

assert_java_frames() {
    assert_frames "$@" "Java_Service_open:$(line_of open leaks/service.c)" Service.open:null \
        "Service.openSession:$(line_of leak leaks/Service.java)" \
        "Service.handle:$(line_of session leaks/Service.java)"
}

assert_python_frames() {
    assert_frames "$@" "open_session:$(line_of leak leaks/service.py)" \
        "handle:$(line_of session leaks/service.py)"
    assert_json "$1" "any($2[]; .library == \"[python]\" and .file == \"$SERVICES/service.py\")"
}
