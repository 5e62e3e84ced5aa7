#!/usr/bin/env bats
# Tracking changes neither a program's descriptors nor the programs that it can start.
# shellcheck disable=SC2016 # the $ are for the shells that are tracked

load ../helpers

TRACKER=$BUILD/libmemrecorder-track.so

FUNCTIONS=(execve execv execvp execvpe execl execlp execle fexecve execveat vfork posix_spawn
    posix_spawnp system popen wordexp)

setup_file() {
    cc -w -D_GNU_SOURCE -o "$BATS_FILE_TMPDIR/starter" "$ROOT/test/subjects/contract/starter.c"
}

setup() {
    common_setup
    cp "$BATS_FILE_TMPDIR/starter" .
    PATH=$SCRATCH:$PATH
}

# compile COMPILER OUTPUT FLAG...: a program that prints its argument.
compile() {
    need "$1"
    "$1" -x c - -o "$2" "${@:3}" <<<'#include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        int main(int argc, char **argv) { char *copy = strdup(argv[1]); puts(copy); free(copy); }' ||
        skip "$1 cannot build with ${*:3}"
    "./$2" runs >/dev/null || skip "needs to run a program that is built with $1 ${*:3}"
}

# assert_unchanged COMMAND...: the command succeeds, with the same output and errors as untracked.
# Leaves report.json.
assert_unchanged() {
    local script='exec "$@" >"$0" 2>&1'
    sh -c "$script" plain.out "$@"
    [[ -s plain.out ]]
    memrecorder --track --json report.json -- sh -c "$script" tracked.out "$@" 2>summary.txt ||
        fail "$*: $(cat tracked.out summary.txt)"
    assert_equal "$(<tracked.out)" "$(<plain.out)"
}

# assert_named CODE PROGRAM: a warning with that code names the program as untracked.
assert_named() {
    assert_json report.json "any(.warnings[]; .code == \"$1\" and (.message | startswith(\"$2 \")))" \
        '.allocations.unseen_bytes == null'
}

# Descriptors

@test "a shell can use any descriptor, and finds no other open" {
    assert_unchanged bash -c 'for fd in 3 999 1000 1001; do
        eval "exec $fd>o$fd; echo data >&$fd"; cat "o$fd"; done; (echo child >&1000); cat o1000'
    assert_unchanged bash -c 'echo $(cd /proc/self/fd && echo *); ls /proc/self/fd; echo lost >&1000; :'
    assert_json report.json 'all(.warnings[]; .code | startswith("track") | not)'
}

@test "under a low limit a program can open as many descriptors, and is still counted" {
    need python3
    assert_unchanged bash -c 'ulimit -n 32; exec python3 -c "$0"' '
import os, shutil
opened, malloc_steps = [], shutil.which("malloc_steps")
try:
    while True: opened.append(os.open("/dev/null", os.O_RDONLY))
except OSError: print(opened, flush=True)
os.execl(malloc_steps, "malloc_steps", "hold", "1", "700")'
    assert_json report.json '.allocations.libraries[] | select(.name == "malloc_steps").live_bytes == 700'
}

@test "a program that closes every descriptor is counted, and so are its children" {
    run -0 memrecorder --track --json report.json -- malloc_steps close hold 1 700 children 2
    assert_json report.json '.allocations.libraries[] | select(.name == "malloc_steps").live_bytes == 2700'
}

@test "preloaded by hand, the tracker's descriptor cannot be written to, and moves when its number is taken" {
    run -0 env LD_PRELOAD="$TRACKER" bash -c 'exec 1000>o 1001>p; echo data >&1000; echo more >&1001
        cat o p; ls -l /proc/$$/fd | grep -c memrecorder-track'
    assert_output $'data\nmore\n1'
    run -1 env LD_PRELOAD="$TRACKER" bash -c 'echo lost >&1000'
    assert_output --partial 'Bad file descriptor'
}

@test "a library whose constructor allocates inside newlocale, as p11-kit's does, can exit" {
    cc -w -fPIC -shared -o liblocale.so -xc - <<<'#include <locale.h>
        static locale_t made;
        __attribute__((constructor)) static void begin(void) { made = newlocale(LC_ALL_MASK, "POSIX", 0); }
        __attribute__((destructor)) static void end(void) { freelocale(made); }'
    compile cc localised -Wl,--no-as-needed -xnone "$SCRATCH/liblocale.so"
    assert_unchanged timeout -s KILL 30 localised word
}

# Programs that a tracked one starts

@test "a program of musl's starts by every function, and is named" {
    compile musl-gcc other
    local function
    for function in "${FUNCTIONS[@]}"; do
        assert_unchanged starter "$function" "$SCRATCH/other"
        assert_named track_libc other
    done
}

@test "a program of glibc's is tracked after every function" {
    local function
    cp "$(command -v expr)" counted
    for function in "${FUNCTIONS[@]}"; do
        assert_unchanged starter "$function" "$SCRATCH/counted"
        assert_json report.json 'any(.allocations.libraries[]; .name == "counted")' \
            'all(.warnings[]; .code | startswith("track") | not)'
    done
}

@test "a program with a sanitizer starts, also as a script's interpreter" {
    local kind
    for kind in address leak thread; do
        compile gcc "$kind" -fsanitize="$kind"
        printf '#!%s from-script\n' "$SCRATCH/$kind" >script
        chmod +x script
        assert_unchanged sh -c "$kind word; script"
        assert_named track_own_malloc "$kind"
    done
}

@test "a 32-bit program's loader has nothing to complain of" {
    printf '%s\n' '.globl _start' '_start: mov $1, %eax' 'xor %ebx, %ebx' 'int $0x80' >narrow.s
    { cc -m32 -nostdlib -pie narrow.s -o narrow && ./narrow; } || skip "needs an i386 loader"
    assert_unchanged sh -c 'narrow; echo $?'
    assert_named track_word_size narrow
}

@test "a static program passes the tracker on, to programs that can load it or not" {
    cc -w -static -D_GNU_SOURCE -o static "$ROOT/test/subjects/contract/starter.c" 2>/dev/null ||
        skip "needs a static libc"
    cp "$(command -v expr)" counted
    assert_unchanged static execv ./counted
    assert_named track_static static
    assert_json report.json 'any(.allocations.libraries[]; .name == "counted")'
    compile gcc checked -fsanitize=address
    assert_unchanged static execv ./checked
    compile musl-gcc other
    assert_unchanged static execv ./other
    assert_unchanged starter syscall ./other
}

@test "a setuid child is named, and a user who cannot read the library hears nothing of it" {
    need_root
    need python3 setpriv
    chmod 755 "$SCRATCH"
    mkdir -m 700 private
    cp "$TRACKER" private
    export MEMRECORDER_TRACK_LIBRARY=$SCRATCH/private/libmemrecorder-track.so
    assert_unchanged setpriv --reuid "$NOBODY" echo word
    assert_named track_absent echo
    assert_unchanged python3 -c "import os; os.setuid($NOBODY); os.system('echo word')"
    assert_named track_absent sh

    [[ $(findmnt -no OPTIONS -T .) != *nosuid* ]] || skip "needs a file system that honours setuid"
    compile cc setuid
    chown "$NOBODY" setuid
    chmod u+s setuid
    assert_unchanged setuid word
    assert_named track_setuid setuid
}

@test "the other preloads stay, and a program that fails to start is not named" {
    need musl-gcc
    musl-gcc -x c - -o other <<<'#include <stdio.h>
        #include <stdlib.h>
        int main(void) { puts(getenv("LD_PRELOAD") ?: "unset"); }'
    assert_unchanged sh -c 'other; LD_PRELOAD="$LD_PRELOAD${LD_PRELOAD:+:}libm.so.6" other'
    assert_equal "$(<tracked.out)" $'unset\nlibm.so.6'
    musl-gcc -x c - -o broken -Wl,--dynamic-linker=/none/ld-musl-x.so.1 <<<'int main(void) {}'
    assert_unchanged sh -c 'broken; missing; :'
    assert_json report.json 'all(.warnings[]; .code | startswith("track") | not)'
}

@test "ldd does not list the tracker" {
    assert_unchanged sh -c 'ldd /bin/sh | sed "s/ (0x.*//"'
}

@test "every untracked program is listed with its reason, however short its life" {
    compile cc first -static
    cp first second
    assert_unchanged sh -c 'first 1; second 2; first 3; env -i /bin/echo 4'
    assert_json report.json '[.warnings[] | select(.code == "track_untracked").message |
        test("^3 programs.*(first, second|second, first) .statically linked"),
        test("echo .LD_PRELOAD dropped")] == [true, true]'
}
