#include "leaks/unwinder.h"

static void clear_cache(struct mr_line_cache *cache, struct mr_code *code)
{
    cache->code = code;
    memset(cache->numbers, 0, sizeof(cache->numbers));
}

void mr_unwinder_forget(struct mr_unwinder *unwinder)
{
    clear_cache(&unwinder->metadata, unwinder->code);
}

static bool read_cached(void *context, uint64_t address, void *bytes, size_t length)
{
    struct mr_line_cache *cache = context;

    for (size_t done = 0, part; done < length; done += part) {
        const uint64_t number = (address + done) / MR_LINE_BYTES + 1;
        const size_t at = (address + done) % MR_LINE_BYTES,
                     slot = number % MR_COUNT_OF(cache->numbers);

        if (cache->numbers[slot] != number) {
            cache->numbers[slot] = 0;
            if (!mr_read_bytes(cache->code->ctx, address + done - at, cache->lines[slot],
                               MR_LINE_BYTES))
                return false;
            cache->numbers[slot] = number;
        }
        part = MR_MIN(length - done, MR_LINE_BYTES - at);
        memcpy((char *)bytes + done, cache->lines[slot] + at, part);
    }
    return true;
}

static bool read_copy(const struct mr_hit *hit, uint64_t address, void *bytes, size_t length)
{
    const uint64_t at = address - hit->sp;

    if (at > hit->stack_bytes || length > hit->stack_bytes - at)
        return false;
    memcpy(bytes, hit->stack + at, length);
    return true;
}

bool mr_hit_read_word(void *hit, uintptr_t address, uintptr_t *word)
{
    return read_copy(hit, address, word, sizeof(*word));
}

static bool read_stack(void *context, uint64_t address, void *bytes, size_t length)
{
    struct mr_unwinder *unwinder = context;

    return read_copy(unwinder->hit, address, bytes, length) ||
           (unwinder->reads_live && read_cached(&unwinder->live, address, bytes, length));
}

static struct mr_code_location locate(void *context, uintptr_t pc)
{
    struct mr_code *code = ((struct mr_unwinder *)context)->code;

    return (struct mr_code_location){mr_code_frame(code, pc), mr_code_find_rule(code, pc - 1),
                                     .is_in_file = mr_code_find(code, pc - 1) != NULL};
}

static uint64_t add_name(void *context, const struct mr_track_name *name)
{
    return mr_code_add_name(((struct mr_unwinder *)context)->code, name);
}

static uint32_t find_perf_map(void *context)
{
    return mr_code_find_perf_map(((struct mr_unwinder *)context)->code);
}

static uint64_t find_python_thread(void *context, uintptr_t sp)
{
    struct mr_unwinder *unwinder = context;

    if (!unwinder->reads_live)
        return 0;
    return mr_python_find_thread(&unwinder->code->runtimes.python,
                                 &(struct mr_memory){read_cached, &unwinder->metadata}, sp);
}

size_t mr_unwinder_walk(struct mr_unwinder *unwinder, const struct mr_hit *hit, bool reads_live,
                        uint64_t frames[MR_TRACK_MAX_FRAMES])
{
    const struct mr_stack_source source = {
        .stack = {read_stack, unwinder},
        .metadata = {read_cached, &unwinder->metadata},
        .runtimes = &unwinder->code->runtimes,
        .context = unwinder,
        .locate = locate,
        .add_name = add_name,
        .find_perf_map = find_perf_map,
        .find_python_thread = find_python_thread,
    };

    unwinder->hit = hit;
    unwinder->reads_live = reads_live;
    clear_cache(&unwinder->live, unwinder->code);
    return mr_stack_walk(&source, (struct mr_registers){hit->pc, hit->sp, hit->fp, 0}, frames,
                         MR_TRACK_MAX_FRAMES);
}
