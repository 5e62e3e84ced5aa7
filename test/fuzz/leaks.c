/*
 * What `leaks` reads: the census of malloc's blocks, their C++ types, a module's headers, symbols
 * and unwind tables in memory, and the stack that is copied at a breakpoint.
 */
#include "leaks/callers.h"
#include "leaks/unwinder.h"
#include "support/image.h"

#define LIBC (FAKE_BASE + 64 * MR_GIB)
#define PARAMS (LIBC + FAKE_PAGE)
#define BINS (PARAMS + 352)
#define BREAK UINT64_C(0x550000000000)
#define HEAP_BYTES (4 * FAKE_PAGE)
#define CHUNK 512
#define BLOCKS 20

/* The program's first page is a struct module and then its code. Its second is its data. */
#define PROGRAM UINT64_C(0x540000000000)
#define FUNCTION (PROGRAM + 2048)
#define INTERPRETER (FUNCTION + 256)
#define DATA (PROGRAM + FAKE_PAGE)
#define PYTHON_RUNTIME (DATA + 1024)
#define HIT (DATA + 3072) /* pc, sp and fp, and then the copy of the stack */
#define STACK UINT64_C(0x7ffc00000000)

struct module {
    Elf64_Ehdr header;
    Elf64_Phdr segments[5];
    uint32_t note[6];
    Elf64_Dyn dynamic[4];
    uint32_t hash[10];
    Elf64_Sym symbols[6];
    char names[128];
    uint8_t frames[72];
};

#define AT(member) offsetof(struct module, member)
#define SEGMENT(type, member)                                              \
    {                                                                      \
        type, PF_R, AT(member), AT(member), 0, sizeof(module.member), 0, 4 \
    }

static void add_symbol(struct module *module, const char *name, unsigned type, uint64_t address)
{
    const uint32_t index = module->hash[1]++;
    const uint32_t before = module->symbols[index - 1].st_name;
    const uint32_t at = before + (uint32_t)strlen(module->names + before) + 1;

    memcpy(module->names + at, name, strlen(name));
    module->symbols[index] = (Elf64_Sym){at, (unsigned char)type, 0, 1, address - PROGRAM, 256};
    module->hash[3 + index] = module->hash[2];
    module->hash[2] = index;
}

/* .eh_frame_hdr, and the rules of FUNCTION, which pushes a frame pointer as on x86-64. */
static void add_frames(struct module *module)
{
    /* clang-format off */
    static const uint8_t frames[sizeof(module->frames)] = {
        1, 0x1b, 3, 0x3b, 16, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 44, 0, 0, 0,
        20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0,
        20, 0, 0, 0, 28, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0x41, 0x0e, 16, 0x86, 2,
    };
    /* clang-format on */
    const uint32_t from_index = (uint32_t)(FUNCTION - PROGRAM - AT(frames));

    memcpy(module->frames, frames, sizeof(frames));
    memcpy(module->frames + 12, &from_index, sizeof(from_index));
    memcpy(module->frames + 52, &(uint32_t){from_index - 52}, sizeof(from_index));
}

static void add_program(struct image *image)
{
    struct module module = {
        .header = {.e_phoff = AT(segments), .e_phnum = MR_COUNT_OF(module.segments)},
        .segments = {{PT_LOAD, PF_R | PF_X, 0, 0, 0, sizeof(module), FAKE_PAGE, FAKE_PAGE},
                     {PT_LOAD, PF_R | PF_W, FAKE_PAGE, FAKE_PAGE, 0, FAKE_PAGE, FAKE_PAGE, 0},
                     SEGMENT(PT_NOTE, note),
                     SEGMENT(PT_DYNAMIC, dynamic),
                     SEGMENT(PT_GNU_EH_FRAME, frames)},
        .note = {4, 8, NT_GNU_BUILD_ID, 'G' | 'N' << 8 | 'U' << 16, 1, 2},
        .dynamic = {{DT_SYMTAB, {AT(symbols)}}, {DT_STRTAB, {AT(names)}}, {DT_HASH, {AT(hash)}}},
        .hash = {1, 1},
    };
    uint64_t words[sizeof(module) / sizeof(uint64_t)];

    add_symbol(&module, "on_close", STT_FUNC, FUNCTION);
    add_symbol(&module, "_PyEval_EvalFrameDefault", STT_FUNC, INTERPRETER);
    add_symbol(&module, "_PyRuntime", STT_OBJECT, PYTHON_RUNTIME);
    add_symbol(&module, "Py_Version", STT_OBJECT, PYTHON_RUNTIME - 8);
    add_symbol(&module, "_cgo_topofstack", STT_FUNC, INTERPRETER + 256);
    add_frames(&module);
    memcpy(words, &module, sizeof(words));

    /* The functions of a deleted file are named from memory. */
    fake_library(image->target, PROGRAM, "/fake/program", NULL, 0);
    image->target->space.items[0].flags |= MR_MAP_DELETED;
    image_put(image, PROGRAM, words, MR_COUNT_OF(words));
    PUT(image, PYTHON_RUNTIME - 8, 0x030e0000, 0, 0, 0, 0, 0, 8);
}

/* The blocks take turns: a class, one without RTTI, a callback, text, and zeros. */
static void add_heap(struct image *image)
{
    const uint64_t data[512] = {128 * MR_KIB, 128 * MR_KIB, 128 * MR_KIB, 8, [8] = 65536};
    const uint64_t text = UINT64_C(0x6161616161616161), top = BREAK + BLOCKS * CHUNK;
    const uint64_t heads[] = {PUT(image, DATA, 0, PUT(image, DATA + 64, 0, DATA + 128), FUNCTION) +
                                  16,
                              PUT(image, DATA + 256, 0, 0, FUNCTION) + 16, FUNCTION, text, 0};
    uint64_t bins[127][2];

    fake_write(image->target, PUT(image, DATA + 128, 0, 0), "N3app5ShapeE", 12);
    fake_library(image->target, LIBC, "/fake/libc.so.6", data, 0);
    fake_map(image->target, BREAK, HEAP_BYTES, FAKE_RW, "[heap]");
    fake_touch(image->target, BREAK, HEAP_BYTES);
    PUT(image, PARAMS + 56, 0, 65536, 0, 0, 0, BREAK);
    for (uint64_t i = 0; i < MR_COUNT_OF(bins); i++)
        bins[i][0] = bins[i][1] = BINS + 16 * i;
    fake_write(image->target, BINS + 16, bins, sizeof(bins));
    PUT(image, BINS, top);
    PUT(image, BINS + 2064, BINS - 96, 0, 1, HEAP_BYTES, HEAP_BYTES);
    for (uint64_t i = 0; i < BLOCKS; i++)
        PUT(image, BREAK + i * CHUNK + 8, CHUNK | 1, heads[i % 5], heads[i % 5] == text ? text : 0);
    PUT(image, top + 8, (BREAK + HEAP_BYTES - top) | 1);
}

/* The stack has FUNCTION twice, code without unwind tables, and Python's interpreter. */
static void build(struct image *image)
{
    add_program(image);
    add_heap(image);
    PUT(image, HIT, FUNCTION + 16, STACK, STACK + 32, STACK + 32, FUNCTION + 32, STACK + 32,
        INTERPRETER + 264, 0, INTERPRETER + 8);
}

static const struct mr_process no_process = {.pidfd = -1, .dir_fd = -1};

static uint64_t take_census(struct fake_target *target, struct mr_census *census,
                            struct mr_types *types)
{
    struct mr_classify_state *state = fake_state(target);
    struct mr_classify_ctx *ctx = mr_classify_context(state);
    uint64_t bytes = 0;

    fake_classify(target, true);
    assert(mr_code_update(types->code, ctx) == 0);
    assert(mr_census_take(census, ctx, mr_classify_glibc(state), types) == 0);
    MR_FOR_EACH(kind, &census->kinds) {
        assert(kind->bytes[census->count] % kind->size == 0);
        assert(kind->type < MR_FIRST_NAMED_TYPE + types->count);
        bytes += kind->bytes[census->count];
    }
    census->count++;
    return bytes;
}

static void list_names(const struct mr_census *census, struct mr_types *types,
                       struct mr_buffer *names)
{
    MR_FOR_EACH(kind, &census->kinds) {
        MR_CLEANUP(mr_freep) char *name = NULL;

        assert(mr_types_name(types, kind->type, &name) == 0);
        assert(name || mr_types_evidence(types, kind->type) != MR_TYPE_TEXT);
        mr_buffer_printf(names, "%s;", name ?: "");
    }
}

static size_t walk_stack(const struct fake_target *target, struct mr_code *code)
{
    static struct mr_unwinder unwinder;
    static struct mr_hit hit;
    static struct mr_callers callers;
    uint64_t words[16] = {0}, frames[MR_TRACK_MAX_FRAMES];

    target->access.read(target->access.context, HIT, words, sizeof(words));
    hit = (struct mr_hit){.pc = words[0], .sp = words[1], .fp = words[2], .stack_bytes = 104};
    memcpy(hit.stack, words + 3, hit.stack_bytes);

    callers = (struct mr_callers){.code = code, .allocator = {FUNCTION, INTERPRETER}};
    mr_callers_visit_access(&callers, &hit);
    assert(callers.count <= 1);

    unwinder.code = code;
    mr_unwinder_forget(&unwinder);
    return mr_unwinder_walk(&unwinder, &hit, true, frames);
}

static void read_all(struct fake_target *target, bool is_sound)
{
    MR_CLEANUP(mr_code_free) struct mr_code code = {.process = &no_process};
    MR_CLEANUP(mr_types_free) struct mr_types types = {.code = &code};
    MR_CLEANUP(mr_census_free) struct mr_census census = {.keeps_contents = true};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer names = {0};
    struct mr_block block;

    /* Once a page is in swap, a census keeps what the next needs for the pages that follow it. */
    fake_swap_out(target, BREAK + 3 * FAKE_PAGE, 1);
    const uint64_t before = take_census(target, &census, &types);
    const int found = mr_glibc_read_block(code.ctx, BREAK + CHUNK + 16, &block);

    fake_swap_out(target, BREAK + FAKE_PAGE, 1);
    const uint64_t after = take_census(target, &census, &types);
    const size_t depth = walk_stack(target, &code);

    list_names(&census, &types, &names);
    assert(depth <= MR_TRACK_MAX_FRAMES && code.table_bytes <= 4 * FAKE_PAGE); /* both modules */
    if (!is_sound)
        return;
    assert(before == BLOCKS * (CHUNK - 8) && after == before && census.swapped_bytes > 0);
    assert(found == 1 && block.size == CHUNK - 8 && code.runtimes.python.version == 14);
    assert(strstr(names.data, "app::Shape;") && strstr(names.data, ";text;"));
    assert(MR_HAS_LINK_REGISTER || (strstr(names.data, ";on_close;") && depth == 4));
}

static void check(const struct fake_target *target)
{
    read_all((struct fake_target *)target, true);
}

static void examine(struct fake_target *target)
{
    read_all(target, false);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    image_examine = examine;
    image_fuzz(&(struct image_kind){build, check}, 1, data, size);
    return 0;
}
