/* places MODE [ARGUMENT...]: leaks a mebibyte from a place that is hard to unwind or to name. */
#include <alloca.h>
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define FRAME static __attribute__((noinline))
#define INLINED static inline __attribute__((always_inline))

/* A store after a call keeps it from becoming a jump. */
static void *volatile sink;
static volatile size_t some = 100;

FRAME void leak(void)
{
    sink = malloc(MIB); /* line: leak */
}

INLINED void inner(void)
{
    leak(); /* line: inner */
    sink = NULL;
}

INLINED void middle(void)
{
    inner(); /* line: middle */
}

FRAME void outer(void)
{
    middle(); /* line: outer */
}

FRAME void descend(int depth) /* NOLINT(misc-no-recursion) */
{
    if (depth > 0)
        descend(depth - 1);
    else
        leak();
    sink = NULL;
}

/* gcc describes a realigned frame with DWARF expressions. */
FRAME void realigned(void)
{
    _Alignas(256) char aligned[256];

    sink = aligned;
    sink = alloca(some);
    outer();
    sink = NULL;
}

FRAME void handler(int number)
{
    (void)number;
    leak(); /* NOLINT(bugprone-signal-handler): kill() interrupts no allocator */
    sink = NULL;
}

FRAME void interrupted(void)
{
    static char stack[1 << 16];

    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    kill(getpid(), SIGUSR1); /* a leaf: on arm64 its return address is in a register */
    sink = NULL;
}

/* Runs on a stack that has nothing readable on either side. */
static void as_coroutine(void (*function)(void))
{
    char *memory = mmap(NULL, 3 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ucontext_t home, away;

    mprotect(memory + MIB, MIB, PROT_READ | PROT_WRITE);
    getcontext(&away);
    away.uc_stack = (stack_t){.ss_sp = memory + MIB, .ss_size = MIB};
    away.uc_link = &home;
    makecontext(&away, function, 0);
    swapcontext(&home, &away);
    munmap(memory, 3 * MIB);
}

#ifdef __x86_64__
#define FP "%rbp"
#define ENTER "push %rbp; mov $0x1000, %rbp"
#define CALL_AND_LEAVE "call *%rdi; pop %rbp; ret"
static const unsigned char code[] = {0x55, 0xff, 0xd7, 0x5d, 0xc3}; /* the same, without the mov */
#else
#define FP "x29"
#define ENTER "stp x29, x30, [sp, -16]!; .cfi_offset x30, -8; mov x29, 0x1000"
#define CALL_AND_LEAVE "blr x0; ldp x29, x30, [sp], 16; ret"
static const unsigned code[] = {0xa9bf7bfd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif

/* Defines a function that calls its argument, and whose unwind table is wrong. */
#define MISDESCRIBED(name, cfi)                                                                \
    void name(void (*)(void));                                                                 \
    __asm__(".pushsection .text; .type " #name ", @function; " #name ": .cfi_startproc;" ENTER \
            ";" cfi ";" CALL_AND_LEAVE "; .cfi_endproc; .size " #name ", . - " #name           \
            "; .popsection")

MISDESCRIBED(past_the_stack, ".cfi_def_cfa_offset 0x10000");
MISDESCRIBED(wild_register, ".cfi_def_cfa " FP ", 16; .cfi_offset " FP ", -16");
MISDESCRIBED(no_progress, ".cfi_def_cfa_offset 0");
MISDESCRIBED(wrong_slot, ".cfi_def_cfa_offset 8");
MISDESCRIBED(unknown_operation, ".cfi_escape 0x0f, 1, 0xff");
MISDESCRIBED(false_signal, ".cfi_signal_frame");

static void call_misdescribed(void)
{
    void (*const callers[])(void (*)(void)) = {past_the_stack, wild_register,     no_progress,
                                               wrong_slot,     unknown_operation, false_signal};

    for (size_t i = 0; i < sizeof callers / sizeof *callers; i++)
        callers[i](leak);
}

static void from_generated_code(void)
{
    void *memory = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    memcpy(memory, code, sizeof code);
    __builtin___clear_cache(memory, (char *)memory + sizeof code);
    mprotect(memory, MIB, PROT_READ | PROT_EXEC);
    ((void (*)(void (*)(void)))memory)(leak);
    sink = NULL;
}

/* Loads each library, calls it from another directory, prints its address and unloads it. */
static void call_plugins(char **paths, long rounds)
{
    char home[4096];

    for (long round = 0; round < rounds && getcwd(home, sizeof home); round++) {
        for (char **path = paths; *path; path++) {
            void *library = dlopen(*path, RTLD_NOW);
            void (*enter)(void) = library ? (void (*)(void))dlsym(library, "enter") : NULL;
            if (!enter || chdir("/") < 0)
                exit(1);
            enter();
            if (round == 0)
                printf("%p\n", (void *)enter);
            if (dlclose(library) != 0 || chdir(home) < 0)
                exit(1);
        }
    }
}

static void stay(char **paths)
{
    call_plugins(paths, 1);
    puts("ready");
    fflush(stdout);
    pause();
}

static sem_t is_holding;

static int hold(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)info, (void)size, (void)context;
    sem_post(&is_holding);
    return pause();
}

static void *hold_loader_lock(void *context)
{
    dl_iterate_phdr(hold, NULL);
    return context;
}

/* Leaks in this process and in a child, where no thread is left to release the lock. */
static void while_loader_is_locked(void)
{
    pthread_t holder;
    int status = 0;

    sem_init(&is_holding, 0, 0);
    pthread_create(&holder, NULL, hold_loader_lock, NULL);
    sem_wait(&is_holding);
    const pid_t child = fork();
    outer();
    if (child > 0)
        waitpid(child, &status, 0);
    _exit(status != 0);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";

    if (strcmp(mode, "inlined") == 0)
        outer(); /* line: main */
    else if (strcmp(mode, "deep") == 0)
        descend(100000);
    else if (strcmp(mode, "realigned") == 0)
        realigned();
    else if (strcmp(mode, "signal") == 0)
        interrupted();
    else if (strcmp(mode, "coroutine") == 0)
        as_coroutine(realigned);
    else if (strcmp(mode, "plugins") == 0 && argc > 3)
        call_plugins(argv + 3, strtol(argv[2], NULL, 10));
    else if (strcmp(mode, "stay") == 0)
        stay(argv + 2);
    else if (strcmp(mode, "locked") == 0)
        while_loader_is_locked();
    else if (strcmp(mode, "wrong-tables") == 0)
        call_misdescribed(), as_coroutine(call_misdescribed);
    else if (strcmp(mode, "generated") == 0)
        from_generated_code();
    else
        return 2;
    sink = NULL;
    return 0;
}
