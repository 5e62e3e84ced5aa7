/*
 * Walks one thread's stack, through native code and into the frames of Java, Python, Go or a JIT.
 */
#pragma once

#include "track/shared.h"
#include "track/unwind/cfi.h"
#include "track/unwind/dynamic.h"
#include "track/unwind/registers.h"
#include "track/unwind/vmstructs.h"

struct mr_code_range {
    uint64_t start, end;
};

static inline bool mr_code_range_holds(struct mr_code_range range, uint64_t address)
{
    return address - range.start < range.end - range.start;
}

#define MR_JAVA_FIELDS_MAX 48
#define MR_JAVA_CODE_HEAPS_MAX 8

/* The first walk that meets generated code reads the tables, as the VM has started by then. */
struct mr_java {
    uint64_t symbols[MR_VMSTRUCTS_SYMBOL_COUNT]; /* zeros without HotSpot */
    _Atomic int stage;
    struct mr_vm_field fields[MR_JAVA_FIELDS_MAX];
    bool skips_zero_bytes; /* its compressed numbers have none, as from JDK 20 */
    struct mr_code_range interpreter;
    struct mr_java_code_heap {
        struct mr_code_range range;
        uint64_t segment_map;
        unsigned segment_shift;
    } heaps[MR_JAVA_CODE_HEAPS_MAX];
    size_t heap_count;
};

#define MR_PYTHON_OFFSETS_MAX 24

struct mr_python {
    struct mr_code_range module, interpreter; /* the second is _PyEval_EvalFrameDefault */
    uint64_t runtime;                         /* _PyRuntime */
    unsigned version;                         /* the minor one, of Python 3 */
    unsigned kind_shift;                      /* of a string's kind, within its state */
    uint32_t offsets[MR_PYTHON_OFFSETS_MAX];
};

/* The runtimes of one process. Zero it to start. Threads may share it. */
struct mr_runtimes {
    struct mr_java java;
    struct mr_python python;
    struct mr_code_range go;
};

/* Call this for each module, one at a time, before a walk meets its code. */
void mr_runtimes_add_module(struct mr_runtimes *runtimes, const struct mr_dynamic *module,
                            struct mr_code_range range);

/* Returns true for a process with Python or Go, whose frames are not on a thread's own stack. */
static inline bool mr_runtimes_have_frames_off_stack(const struct mr_runtimes *runtimes)
{
    return runtimes->python.module.end != 0 || runtimes->go.end != 0;
}

/* What is known of a return address. */
struct mr_code_location {
    uint64_t frame; /* as mr_track_frame() */
    struct mr_cfi_rule rule;
    bool is_in_file;
    bool is_hidden; /* it is the tracker's own, and is left out */
};

/* What a walk needs from its process. The functions get `context`. */
struct mr_stack_source {
    struct mr_memory stack;    /* for stacks, and all else that changes as the thread runs */
    struct mr_memory metadata; /* for what lasts as long as a method, and may come from a cache */
    struct mr_runtimes *runtimes;
    void *context;

    struct mr_code_location (*locate)(void *context, uintptr_t pc);

    /* Returns the frame that stands for the name, or 0 if there is no room for it. */
    uint64_t (*add_name)(void *context, const struct mr_track_name *name);

    /* Returns the module that stands for the process's perf map, or 0 if it has none. */
    uint32_t (*find_perf_map)(void *context);

    /* Returns the thread's PyThreadState, or 0. `sp` is its stack pointer. */
    uint64_t (*find_python_thread)(void *context, uintptr_t sp);
};

/*
 * Fills up to `capacity` frames, the innermost first, and returns how many. Generated code that has
 * no names ends the stack, with the frame 0, so that a JIT's many copies of a caller are one site.
 */
size_t mr_stack_walk(const struct mr_stack_source *source, struct mr_registers at, uint64_t *frames,
                     size_t capacity);

/* Returns the PyThreadState of the thread whose stack has `sp`, from the interpreter's lists. */
uint64_t mr_python_find_thread(const struct mr_python *python, const struct mr_memory *memory,
                               uint64_t sp);

/* The rest is for the files of this folder. */

struct mr_stack {
    const struct mr_stack_source *source;
    uint64_t *frames;
    size_t count, capacity;
};

/* Returns false if the stack or the table of names is full. */
static inline bool mr_stack_push_name(struct mr_stack *stack, const struct mr_track_name *name)
{
    const uint64_t frame =
        stack->count < stack->capacity ? stack->source->add_name(stack->source->context, name) : 0;

    if (frame != 0)
        stack->frames[stack->count++] = frame;
    return frame != 0;
}

void mr_java_add_module(struct mr_java *java, const struct mr_dynamic *module);
void mr_python_add_module(struct mr_python *python, const struct mr_dynamic *module,
                          struct mr_code_range range);

/* Adds the Java frames from `at` on. Returns false if it has added none. */
bool mr_java_walk(struct mr_stack *stack, struct mr_registers at);

/* Adds all of the thread's Python frames, in place of the native ones from number `first` on. */
void mr_python_walk(struct mr_stack *stack, uint64_t thread, size_t first);
