/*
 * The walks of Java's and Python's frames. The input is the process's memory, repeated over all
 * addresses, so that every pointer leads somewhere. Its first byte picks the versions.
 */
#include "support/fuzz.h"
#include "track/unwind/stack.h"

#define READS_MAX 3000000
#define JAVA_READY 2

struct process {
    const uint8_t *data;
    size_t size, reads;
};

static bool read_memory(void *context, uint64_t address, void *bytes, size_t length)
{
    struct process *process = context;

    assert(++process->reads < READS_MAX);
    for (size_t i = 0; i < length; i++)
        ((uint8_t *)bytes)[i] = process->data[(address + i) % process->size];
    return true;
}

static uint64_t add_name(void *context, const struct mr_track_name *name)
{
    (void)context;
    assert(!name->function[sizeof(name->function) - 1] && !name->file[sizeof(name->file) - 1]);
    return 1;
}

static void describe_runtimes(struct mr_runtimes *runtimes, uint8_t choice)
{
    struct mr_java *java = &runtimes->java;

    /* With the top bit, the walk itself reads where the interpreter and the code heaps are. */
    java->stage = choice & 128 ? 0 : JAVA_READY;
    java->symbols[MR_VMSTRUCTS] = 8;
    java->skips_zero_bytes = choice & 1;
    java->interpreter = (struct mr_code_range){0, 128};
    java->heaps[java->heap_count++] = (struct mr_java_code_heap){{128, UINT64_MAX}, 0, 6};
    for (size_t i = 0; i < MR_JAVA_FIELDS_MAX; i++)
        java->fields[i] = (struct mr_vm_field){i != choice % 128U / 2, 8 * i};
    runtimes->python.version = 8 + choice % 8U;
    runtimes->python.kind_shift = 2;
    for (uint32_t i = 0; i < MR_PYTHON_OFFSETS_MAX; i++)
        runtimes->python.offsets[i] = 8 * i;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct process process = {data, size, 0};
    struct mr_runtimes runtimes = {0};
    const struct mr_stack_source source = {.stack = {read_memory, &process},
                                           .metadata = {read_memory, &process},
                                           .runtimes = &runtimes,
                                           .add_name = add_name};
    uint64_t frames[4];

    if (size == 0)
        return 0;
    describe_runtimes(&runtimes, data[0]);
    for (uintptr_t pc = 64; pc <= 256; pc *= 4) {
        struct mr_stack stack = {&source, frames, 0, MR_COUNT_OF(frames)};

        mr_java_walk(&stack, (struct mr_registers){pc, 512, 1024, 0});
        assert(stack.count <= stack.capacity);
    }

    struct mr_stack stack = {&source, frames, 0, MR_COUNT_OF(frames)};

    mr_python_walk(&stack, mr_python_find_thread(&runtimes.python, &source.stack, 0) ?: 8, 0);
    assert(stack.count <= stack.capacity);
    return 0;
}
