/*
 * CPython's frames, from 3.8 to 3.15. They are not on the thread's stack: its PyThreadState leads
 * to the innermost, and each has its caller, its code object and its place in the bytecode.
 */
#include <string.h>

#include "base/macros.h"
#include "track/unwind/stack.h"

#define FIRST_VERSION 8
#define FIRST_WITH_DEBUG_OFFSETS 13
#define VERSIONS 8

enum offset {
    FIRST_INTERPRETER,
    NEXT_INTERPRETER,
    FIRST_THREAD,
    NEXT_THREAD,
    THREAD_ID,
    THREAD_FRAME,
    FRAME_CALLER,
    FRAME_CODE,
    FRAME_INSTRUCTION,
    FRAME_OWNER,
    CODE_FILE,
    CODE_NAME,
    CODE_FIRST_LINE,
    CODE_LINES,
    CODE_INSTRUCTIONS,
    BYTES_LENGTH,
    BYTES_DATA,
    STRING_LENGTH,
    STRING_STATE,
    ASCII_DATA,
    OFFSET_COUNT
};

_Static_assert(OFFSET_COUNT <= MR_PYTHON_OFFSETS_MAX, "struct mr_python needs room for them");

/*
 * From 3.13, _PyRuntime starts with a table of offsets for debuggers, and a number here is the
 * offset's place in that table.
 */
/* clang-format off */
static const uint16_t offsets[OFFSET_COUNT][VERSIONS] = {
    /*                     3.8  3.9 3.10 3.11 3.12 3.13 3.14 3.15 */
    [FIRST_INTERPRETER] = { 32,  32,  32,  40,  40,  40,  40,  40},
    [NEXT_INTERPRETER]  = {  0,   0,   0,   0,   0,  64,  64,  64},
    [FIRST_THREAD]      = {  8,   8,   8,  16,  72,  72,  72,  72},
    [NEXT_THREAD]       = {  8,   8,   8,   8,   8, 168, 192, 192},
    [THREAD_ID]         = {176, 176, 176, 152, 136, 192, 216, 240},
    [THREAD_FRAME]      = { 24,  24,  24,  56,  56, 184, 208, 208},
    [FRAME_CALLER]      = { 24,  24,  24,  48,   8, 232, 256, 320},
    [FRAME_CODE]        = { 32,  32,  32,  32,   0, 240, 264, 328},
    [FRAME_INSTRUCTION] = {104, 104,  96,  56,  56, 248, 272, 336},
    [FRAME_OWNER]       = {  0,   0,   0,  69,  70, 264, 288, 352},
    [CODE_FILE]         = {104, 104, 104, 112, 112, 280, 320, 384},
    [CODE_NAME]         = {112, 112, 112, 128, 128, 296, 336, 400},
    [CODE_FIRST_LINE]   = { 40,  40,  40,  72,  68, 312, 352, 416},
    [CODE_LINES]        = {120, 120, 120, 136, 136, 304, 344, 408},
    [CODE_INSTRUCTIONS] = {  0,   0,   0, 184, 192, 344, 384, 448},
    [BYTES_LENGTH]      = { 16,  16,  16,  16,  16, 520, 600, 696},
    [BYTES_DATA]        = { 32,  32,  32,  32,  32, 528, 608, 704},
    [STRING_LENGTH]     = { 16,  16,  16,  16,  16, 552, 632, 728},
    [STRING_STATE]      = { 32,  32,  32,  32,  32, 544, 624, 720},
    [ASCII_DATA]        = { 48,  48,  48,  48,  40, 560, 640, 736},
};
/* clang-format on */

#define IS_FREE_THREADED 16 /* in that table */

#define THREADS_MAX 65536
#define FRAMES_MAX 256
#define FIRST_HIDDEN_OWNER 3 /* such a frame marks an entry into the interpreter */
#define POINTER_TAG 7
#define INSTRUCTION_BYTES 2
#define LINE_TABLE_BYTES_MAX (1 << 20)

struct vm {
    struct mr_reader reader;
    const struct mr_python *python;
};

/* Py_Version came with 3.11. Each earlier version is known by a function that it added. */
static unsigned find_version(const struct mr_dynamic *module)
{
    static const char *const added[] = {"PyCode_NewWithPosOnlyArgs", "PyFrame_GetCode",
                                        "Py_NewRef"};
    const uint64_t hex = mr_dynamic_find(module, "Py_Version", NULL);
    unsigned version = 0;

    if (hex != 0)
        return mr_reader_u32(&(struct mr_reader){.memory = module->memory}, hex) >> 16 & 0xff;
    for (unsigned i = 0; i < MR_COUNT_OF(added); i++)
        version = mr_dynamic_find(module, added[i], NULL) ? FIRST_VERSION + i : version;
    return version;
}

void mr_python_add_module(struct mr_python *python, const struct mr_dynamic *module,
                          struct mr_code_range range)
{
    struct mr_reader reader = {.memory = module->memory};
    const uint64_t runtime = python->runtime ? 0 : mr_dynamic_find(module, "_PyRuntime", NULL);
    const unsigned version = runtime ? find_version(module) : 0;
    const bool has_table = version >= FIRST_WITH_DEBUG_OFFSETS;
    uint64_t size = 0;

    if (version - FIRST_VERSION >= VERSIONS)
        return;
    for (size_t i = 0; i < OFFSET_COUNT; i++) {
        const uint16_t number = offsets[i][version - FIRST_VERSION];

        python->offsets[i] = has_table ? mr_reader_u32(&reader, runtime + number) : number;
    }
    python->runtime = runtime;
    python->version = version;
    python->kind_shift =
        version >= 14 && mr_reader_u32(&reader, runtime + IS_FREE_THREADED) ? 8 : 2;

    const uint64_t interpreter = mr_dynamic_find(module, "_PyEval_EvalFrameDefault", &size);

    if (reader.failed || interpreter == 0)
        return;
    python->interpreter = (struct mr_code_range){interpreter, interpreter + size};
    python->module = range;
}

static uint64_t word_of(struct vm *vm, uint64_t object, enum offset offset)
{
    return mr_reader_u64(&vm->reader, object + vm->python->offsets[offset]);
}

static uint32_t int_of(struct vm *vm, uint64_t object, enum offset offset)
{
    return mr_reader_u32(&vm->reader, object + vm->python->offsets[offset]);
}

/*
 * A thread's id is the address of its descriptor, which glibc puts atop its stack. Only the first
 * thread's is elsewhere. That has the highest stack, and its state is the last in the list.
 */
uint64_t mr_python_find_thread(const struct mr_python *python, const struct mr_memory *memory,
                               uint64_t sp)
{
    struct vm vm = {{.memory = memory}, python};
    uint64_t nearest = 0, nearest_id = UINT64_MAX, last = 0;
    int steps = 0;

    for (uint64_t interpreter = word_of(&vm, python->runtime, FIRST_INTERPRETER);
         interpreter && steps++ < THREADS_MAX;
         interpreter = word_of(&vm, interpreter, NEXT_INTERPRETER)) {
        for (uint64_t thread = word_of(&vm, interpreter, FIRST_THREAD);
             thread && steps++ < THREADS_MAX; thread = word_of(&vm, thread, NEXT_THREAD)) {
            const uint64_t id = word_of(&vm, thread, THREAD_ID);

            last = thread;
            if (id > sp && id < nearest_id) {
                nearest = thread;
                nearest_id = id;
            }
        }
    }
    return vm.reader.failed ? 0 : nearest ?: last;
}

static size_t put_utf8(char *text, uint32_t character)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    const unsigned more = character > 0xffff ? 3 : character > 0x7ff ? 2 : character > 0x7f;

    text[0] = (char)(leads[more] | character >> 6 * more);
    for (unsigned i = 1; i <= more; i++)
        text[i] = (char)(0x80 | (character >> 6 * (more - i) & 0x3f));
    return more + 1;
}

/* `text` is zeroed. A string that is too long loses its start, as the end of a path says most. */
static void read_string(struct vm *vm, uint64_t string, char *text, size_t size)
{
    const uint32_t state = int_of(vm, string, STRING_STATE) >> vm->python->kind_shift;
    const unsigned width = state & 7;
    const bool is_compact = state & 8, is_ascii = state & 16;
    const uint64_t length = word_of(vm, string, STRING_LENGTH);
    const size_t room = is_ascii ? size - 1 : (size - 1) / MR_MIN(width + 1, 4);
    const size_t count = MR_MIN(length, room);
    const uint64_t longer_head = is_ascii ? 0 : vm->python->version < 12 ? 24 : 16;
    const uint64_t data =
        string + vm->python->offsets[ASCII_DATA] + longer_head + (length - count) * width;

    vm->reader.failed |= !is_compact || (width != 1 && width != 2 && width != 4);
    if (is_ascii)
        mr_reader_bytes(&vm->reader, data, text, count);
    for (size_t i = 0; !is_ascii && i < count; i++) {
        uint32_t character = 0;

        if (mr_reader_bytes(&vm->reader, data + i * width, &character, width))
            text += put_utf8(text, character);
    }
}

/* Up to 3.10: pairs of steps, in bytes and in lines. Before 3.10 a line begins after its step. */
static uint32_t line_by_pairs(struct mr_byte_stream *stream, uint32_t line, uint64_t offset,
                              bool is_old)
{
    for (uint64_t at = 0; stream->next < stream->end && at <= offset;) {
        at += mr_byte_stream_next(stream);
        const int step = (mr_byte_stream_next(stream) ^ 0x80) - 0x80;

        if (is_old ? at <= offset : step != INT8_MIN)
            line += (uint32_t)step;
    }
    return line;
}

static uint32_t read_signed_varint(struct mr_byte_stream *stream)
{
    uint32_t value = 0, byte = 64;

    for (unsigned shift = 0; (byte & 64) && shift < 32; shift += 6) {
        byte = mr_byte_stream_next(stream);
        value |= (byte & 63) << shift;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* From 3.11: only an entry's first byte has the high bit. It has a form, and a number of words. */
static uint32_t line_by_locations(struct mr_byte_stream *stream, uint32_t line, uint64_t offset)
{
    enum {
        SAME_LINE = 10,
        WITHOUT_COLUMNS = 13,
        LONG_FORM = 14
    };

    for (uint64_t at = 0; stream->next < stream->end;) {
        const uint32_t byte = mr_byte_stream_next(stream), form = byte >> 3 & 15;

        if (!(byte & 0x80))
            continue;
        if (form == WITHOUT_COLUMNS || form == LONG_FORM)
            line += read_signed_varint(stream);
        else if (form > SAME_LINE && form < WITHOUT_COLUMNS)
            line += form - SAME_LINE;
        at += (uint64_t)INSTRUCTION_BYTES * ((byte & 7) + 1);
        if (at > offset)
            return line;
    }
    return 0;
}

static uint32_t find_line(struct vm vm, uint64_t code, uint32_t first_line, uint64_t offset)
{
    const uint64_t table = word_of(&vm, code, CODE_LINES);
    const uint64_t start = table + vm.python->offsets[BYTES_DATA];
    const uint64_t length = word_of(&vm, table, BYTES_LENGTH);
    struct mr_byte_stream stream = {
        .reader = &vm.reader, .next = start, .end = start + MR_MIN(length, LINE_TABLE_BYTES_MAX)};
    const uint32_t line = vm.python->version >= 11
                              ? line_by_locations(&stream, first_line, offset)
                              : line_by_pairs(&stream, first_line, offset, vm.python->version < 10);

    return vm.reader.failed ? 0 : line;
}

/* Returns how far into its bytecode the frame is, in bytes. */
static uint64_t find_offset(struct vm *frames, uint64_t frame, uint64_t code)
{
    if (frames->python->version >= 11)
        return word_of(frames, frame, FRAME_INSTRUCTION) - code -
               frames->python->offsets[CODE_INSTRUCTIONS];

    const int32_t last = (int32_t)int_of(frames, frame, FRAME_INSTRUCTION);

    return (uint64_t)MR_MAX(last, 0) * (frames->python->version == 10 ? INSTRUCTION_BYTES : 1);
}

/* Returns false for a frame that the interpreter has made for its own use. */
static bool read_frame(struct vm *frames, struct vm *codes, uint64_t frame,
                       struct mr_track_name *name)
{
    if (frames->python->version >= 12 &&
        mr_reader_u8(&frames->reader, frame + frames->python->offsets[FRAME_OWNER]) >=
            FIRST_HIDDEN_OWNER)
        return false;

    const uint64_t code = word_of(frames, frame, FRAME_CODE) & ~(uint64_t)POINTER_TAG;
    const uint32_t first_line = int_of(codes, code, CODE_FIRST_LINE);

    if (first_line == 0)
        return false;
    read_string(codes, word_of(codes, code, CODE_NAME), name->function, sizeof(name->function));
    read_string(codes, word_of(codes, code, CODE_FILE), name->file, sizeof(name->file));
    name->line = find_line(*codes, code, first_line, find_offset(frames, frame, code));
    return !frames->reader.failed && !codes->reader.failed;
}

void mr_python_walk(struct mr_stack *stack, uint64_t thread, size_t first)
{
    const struct mr_python *python = &stack->source->runtimes->python;
    struct vm frames = {{.memory = &stack->source->stack}, python};
    struct vm codes = {{.memory = &stack->source->metadata}, python};
    uint64_t frame = thread ? word_of(&frames, thread, THREAD_FRAME) : 0;
    const size_t native_count = stack->count;

    /* In 3.11 and 3.12 a _PyCFrame lies between. */
    if (frame && (python->version == 11 || python->version == 12))
        frame = mr_reader_u64(&frames.reader, frame + (python->version == 11 ? sizeof(frame) : 0));
    stack->count = first;
    for (int i = 0; frame && i < FRAMES_MAX && !codes.reader.failed; i++) {
        struct mr_track_name name = {.language = MR_LANGUAGE_PYTHON};

        if (read_frame(&frames, &codes, frame, &name) && !mr_stack_push_name(stack, &name))
            break;
        frame = word_of(&frames, frame, FRAME_CALLER);
    }
    if (stack->count == first)
        stack->count = native_count;
}
