#include "track/unwind/stack.h"

#include "base/macros.h"
#include "track/unwind/step.h"

#define STEPS_MAX 256

/* A frame of Go's or of a JIT's starts with its caller's frame pointer and return address. */
static const struct mr_cfi_rule by_frame_pointer = {
    .base = MR_CFI_FP, .offset = 2 * sizeof(uintptr_t), .return_at = -1, .fp_at = -1};

void mr_runtimes_add_module(struct mr_runtimes *runtimes, const struct mr_dynamic *module,
                            struct mr_code_range range)
{
    mr_java_add_module(&runtimes->java, module);
    mr_python_add_module(&runtimes->python, module, range);
    if (mr_dynamic_find(module, "_cgo_topofstack", NULL))
        runtimes->go = range;
}

static bool read_word(void *context, uintptr_t address, uintptr_t *word)
{
    const struct mr_memory *memory = context;

    return address % sizeof(*word) == 0 &&
           memory->read(memory->context, address, word, sizeof(*word));
}

/* Go's code has no unwind tables, and neither has a JIT's, nor have V8's builtins. */
static void supply_missing_rule(const struct mr_stack_source *source, struct mr_registers *at,
                                struct mr_code_location *location)
{
    if (mr_code_range_holds(source->runtimes->go, at->pc)) {
        location->rule = by_frame_pointer;
        at->sp = 0; /* C runs on the thread's stack, and its caller on a goroutine's */
        return;
    }

    /* The first function of a thread has no frame pointer, and needs no search. */
    const uint32_t perf_map = at->fp != 0 ? source->find_perf_map(source->context) : 0;

    if (perf_map != 0)
        location->rule = by_frame_pointer;
    if (perf_map != 0 && !location->is_in_file)
        location->frame = mr_track_frame(perf_map, at->pc);
}

size_t mr_stack_walk(const struct mr_stack_source *source, struct mr_registers at, uint64_t *frames,
                     size_t capacity)
{
    const struct mr_python *python = &source->runtimes->python;
    const uintptr_t first_sp = at.sp;
    struct mr_stack stack = {source, frames, 0, capacity};
    bool has_python = false;

    for (size_t steps = 0; steps < STEPS_MAX; steps++) {
        if (stack.count == capacity && (has_python || python->module.end == 0))
            break;

        struct mr_code_location location = source->locate(source->context, at.pc);

        has_python |= mr_code_range_holds(python->module, at.pc);
        if (!location.is_in_file && mr_java_walk(&stack, at))
            return stack.count;
        if (location.rule.base == MR_CFI_END)
            supply_missing_rule(source, &at, &location);
        if (!location.is_hidden && stack.count < capacity)
            frames[stack.count++] = location.frame;
        if (mr_code_range_holds(python->interpreter, at.pc) ||
            !mr_step(&at, location.rule, read_word, (void *)&source->stack))
            break;
    }
    /* Python's frames follow its interpreter's innermost, and get half of the room or more. */
    if (has_python)
        mr_python_walk(&stack, source->find_python_thread(source->context, first_sp),
                       MR_MIN(stack.count, capacity / 2));
    return stack.count;
}
