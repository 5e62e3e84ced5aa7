/*
 * HotSpot's frames. An interpreted one has a frame pointer, and holds its method and its bytecode
 * pointer. A compiled one has a fixed size, and its nmethod lists the inlined methods at each call.
 */
#include <stdatomic.h>
#include <string.h>

#include "base/macros.h"
#include "track/unwind/stack.h"

#define FIELDS(ROW)                                                     \
    ROW(MAJOR_VERSION, "Abstract_VM_Version", "_vm_major_version")      \
    ROW(INTERPRETER, "AbstractInterpreter", "_code")                    \
    ROW(QUEUE_START, "StubQueue", "_stub_buffer")                       \
    ROW(QUEUE_BYTES, "StubQueue", "_buffer_limit")                      \
    ROW(ONLY_HEAP, "CodeCache", "_heap")                                \
    ROW(HEAPS, "CodeCache", "_heaps")                                   \
    ROW(ARRAY_LENGTH, "GrowableArrayBase", "_len")                      \
    ROW(ARRAY_DATA, "GrowableArray<int>", "_data")                      \
    ROW(HEAP_MEMORY, "CodeHeap", "_memory")                             \
    ROW(HEAP_SEGMENT_MAP, "CodeHeap", "_segmap")                        \
    ROW(HEAP_SEGMENT_SHIFT, "CodeHeap", "_log2_segment_size")           \
    ROW(SPACE_START, "VirtualSpace", "_low_boundary")                   \
    ROW(SPACE_END, "VirtualSpace", "_high_boundary")                    \
    ROW(SIZE_OF_BLOCK, "HeapBlock", NULL)                               \
    ROW(BLOB_NAME, "CodeBlob", "_name")                                 \
    ROW(BLOB_FRAME_WORDS, "CodeBlob", "_frame_size")                    \
    ROW(BLOB_CODE, "CodeBlob", "_code_begin")                           \
    ROW(BLOB_CODE_OFFSET, "CodeBlob", "_code_offset")                   \
    ROW(BLOB_DATA_OFFSET, "CodeBlob", "_data_offset")                   \
    ROW(BLOB_MUTABLE_DATA, "CodeBlob", "_mutable_data")                 \
    ROW(BLOB_RELOCATION_BYTES, "CodeBlob", "_relocation_size")          \
    ROW(NMETHOD_METHOD, "nmethod", "_method")                           \
    ROW(NMETHOD_IMMUTABLE_DATA, "nmethod", "_immutable_data")           \
    ROW(NMETHOD_METADATA_OFFSET, "nmethod", "_metadata_offset")         \
    ROW(NMETHOD_PCS_OFFSET, "nmethod", "_scopes_pcs_offset")            \
    ROW(NMETHOD_DEPENDENCIES_OFFSET, "nmethod", "_dependencies_offset") \
    ROW(NMETHOD_SCOPES_OFFSET, "nmethod", "_scopes_data_offset")        \
    ROW(NMETHOD_SCOPES, "CompiledMethod", "_scopes_data_begin")         \
    ROW(SIZE_OF_PC, "PcDesc", NULL)                                     \
    ROW(PC_OFFSET, "PcDesc", "_pc_offset")                              \
    ROW(PC_SCOPE, "PcDesc", "_scope_decode_offset")                     \
    ROW(METHOD_CONSTANT, "Method", "_constMethod")                      \
    ROW(SIZE_OF_CONSTANT, "ConstMethod", NULL)                          \
    ROW(CONSTANT_POOL, "ConstMethod", "_constants")                     \
    ROW(CONSTANT_FLAGS, "ConstMethod", "_flags._flags")                 \
    ROW(CONSTANT_CODE_BYTES, "ConstMethod", "_code_size")               \
    ROW(CONSTANT_NAME, "ConstMethod", "_name_index")                    \
    ROW(SIZE_OF_POOL, "ConstantPool", NULL)                             \
    ROW(POOL_CLASS, "ConstantPool", "_pool_holder")                     \
    ROW(POOL_SOURCE, "ConstantPool", "_source_file_name_index")         \
    ROW(CLASS_SOURCE, "InstanceKlass", "_source_file_name_index")       \
    ROW(CLASS_NAME, "Klass", "_name")                                   \
    ROW(SYMBOL_LENGTH, "Symbol", "_length")                             \
    ROW(SYMBOL_TEXT, "Symbol", "_body")

enum field {
    FIELDS(MR_ROW_ID) FIELD_COUNT
};

_Static_assert(FIELD_COUNT <= MR_JAVA_FIELDS_MAX, "struct mr_java needs room for the fields");

#define WANTED_ROW(id, type, member) {id, type, member},
static const struct mr_vmstructs_row rows[] = {
    {ARRAY_LENGTH, "GenericGrowableArray", "_len"}, /* up to JDK 11 */
    {CONSTANT_FLAGS, "ConstMethod", "_flags"},      /* up to JDK 20 */
    {NMETHOD_METHOD, "CompiledMethod", "_method"},  /* from JDK 9 to 22 */
    FIELDS(WANTED_ROW)};

enum stage {
    UNREAD,
    READING,
    READY,
    UNUSABLE
};

/* An interpreted frame, in words from its frame pointer. */
#define CALLER_SP_SLOT (-1)
#define METHOD_SLOT (-3)
#define FIRST_BYTECODE_SLOT (-7) /* which one it is depends on the version and the processor */
#define LAST_BYTECODE_SLOT (-9)

#define FREE_SEGMENT 0xff
#define SEGMENT_HOPS_MAX 4096
#define FRAMES_MAX 256
#define HAS_LINE_TABLE 1
#define LINE_TABLE_BYTES_MAX 65536
#define LONG_LINE_ENTRY 0xff
#define SCOPE_BYTES_MAX 15
#define NO_BYTECODE UINT32_MAX

struct vm {
    struct mr_reader reader;
    const struct mr_java *java;
};

void mr_java_add_module(struct mr_java *java, const struct mr_dynamic *module)
{
#define SYMBOL_ROW(id, symbol) [id] = (symbol),
    static const char *const names[] = {MR_VMSTRUCTS_SYMBOLS(SYMBOL_ROW)};

    if (java->symbols[MR_VMSTRUCTS] != 0 || !mr_dynamic_find(module, names[MR_VMSTRUCTS], NULL))
        return;
    for (size_t i = MR_COUNT_OF(names); i-- > 0;)
        java->symbols[i] = mr_dynamic_find(module, names[i], NULL);
}

static bool has(const struct vm *vm, enum field field)
{
    return vm->java->fields[field].found;
}

/* For a static field or a type's size, `object` is 0. */
static uint64_t address_of(struct vm *vm, uint64_t object, enum field field)
{
    vm->reader.failed |= !has(vm, field);
    return object + vm->java->fields[field].value;
}

static uint64_t word_of(struct vm *vm, uint64_t object, enum field field)
{
    return mr_reader_u64(&vm->reader, address_of(vm, object, field));
}

static uint32_t int_of(struct vm *vm, uint64_t object, enum field field)
{
    return mr_reader_u32(&vm->reader, address_of(vm, object, field));
}

static uint16_t short_of(struct vm *vm, uint64_t object, enum field field)
{
    return mr_reader_u16(&vm->reader, address_of(vm, object, field));
}

static struct mr_java_code_heap read_code_heap(struct vm *vm, uint64_t heap)
{
    const uint64_t memory = address_of(vm, heap, HEAP_MEMORY);

    return (struct mr_java_code_heap){
        {word_of(vm, memory, SPACE_START), word_of(vm, memory, SPACE_END)},
        word_of(vm, address_of(vm, heap, HEAP_SEGMENT_MAP), SPACE_START),
        int_of(vm, heap, HEAP_SEGMENT_SHIFT) % 32,
    };
}

/* Another JIT's code may be met before the VM has an interpreter. A later walk then tries again. */
static enum stage read_tables(struct mr_java *java, const struct mr_memory *memory)
{
    struct vm vm = {{.memory = memory}, java};

    if (!has(&vm, INTERPRETER) &&
        !mr_vmstructs_read(memory, java->symbols, rows, MR_COUNT_OF(rows), java->fields))
        return UNUSABLE;

    const uint64_t queue = word_of(&vm, 0, INTERPRETER);

    if (queue == 0)
        return has(&vm, INTERPRETER) ? UNREAD : UNUSABLE;
    java->interpreter.start = word_of(&vm, queue, QUEUE_START);
    java->interpreter.end = java->interpreter.start + int_of(&vm, queue, QUEUE_BYTES);

    /* JDK 8 has one code heap, and gives its VM the version 25. */
    const uint64_t heaps = has(&vm, HEAPS) ? word_of(&vm, 0, HEAPS) : 0;
    const uint64_t list = heaps ? word_of(&vm, heaps, ARRAY_DATA) : address_of(&vm, 0, ONLY_HEAP);
    const uint32_t count = heaps ? int_of(&vm, heaps, ARRAY_LENGTH) : 1;

    java->heap_count = MR_MIN(count, MR_JAVA_CODE_HEAPS_MAX);
    for (size_t i = 0; i < java->heap_count; i++)
        java->heaps[i] = read_code_heap(&vm, mr_reader_u64(&vm.reader, list + i * sizeof(list)));
    java->skips_zero_bytes = heaps && int_of(&vm, 0, MAJOR_VERSION) >= 20;
    return vm.reader.failed ? UNUSABLE : READY;
}

/* A thread does not wait for another that is reading the tables. */
static bool is_ready(struct mr_java *java, const struct mr_memory *memory)
{
    int stage = UNREAD;

    if (java->symbols[MR_VMSTRUCTS] != 0 && java->stage == UNREAD &&
        atomic_compare_exchange_strong(&java->stage, &stage, READING))
        java->stage = read_tables(java, memory);
    return java->stage == READY;
}

/*
 * The UNSIGNED5 of Pack200: a byte of 192 or more is followed by another, of 64 times the weight.
 */
static uint32_t read_number(const struct vm *vm, struct mr_byte_stream *stream)
{
    uint32_t sum = 0, byte = UINT8_MAX;

    for (unsigned i = 0; i < 5 && byte >= 192; i++) {
        byte = mr_byte_stream_next(stream);
        sum += (byte - vm->java->skips_zero_bytes) << 6 * i;
    }
    return sum;
}

static uint32_t read_signed_number(const struct vm *vm, struct mr_byte_stream *stream)
{
    const uint32_t number = read_number(vm, stream);

    return number >> 1 ^ -(number & 1);
}

static uint64_t bytecode_of(struct vm *vm, uint64_t constant)
{
    return address_of(vm, constant, SIZE_OF_CONSTANT);
}

/* The table follows the bytecode. It has steps of index and line, in any order of index. */
static uint32_t find_line(struct vm vm, uint64_t constant, uint32_t bytecode)
{
    const uint64_t table =
        bytecode_of(&vm, constant) + short_of(&vm, constant, CONSTANT_CODE_BYTES);
    struct mr_byte_stream stream = {
        .reader = &vm.reader, .next = table, .end = table + LINE_TABLE_BYTES_MAX};
    uint32_t index = 0, line = 0, best_index = 0, best_line = 0;

    if (bytecode == NO_BYTECODE || !(short_of(&vm, constant, CONSTANT_FLAGS) & HAS_LINE_TABLE))
        return 0;
    for (uint32_t byte; (byte = mr_byte_stream_next(&stream)) != 0;) {
        index += byte == LONG_LINE_ENTRY ? read_signed_number(&vm, &stream) : byte >> 3;
        line += byte == LONG_LINE_ENTRY ? read_signed_number(&vm, &stream) : byte & 7;
        if (index <= bytecode && index >= best_index) {
            best_index = index;
            best_line = line;
        }
    }
    return vm.reader.failed ? 0 : best_line;
}

/* `text` is zeroed. Returns the length of what fits. */
static size_t read_symbol(struct vm *vm, uint64_t symbol, char *text, size_t size)
{
    const size_t length = short_of(vm, symbol, SYMBOL_LENGTH);

    mr_reader_bytes(&vm->reader, address_of(vm, symbol, SYMBOL_TEXT), text,
                    MR_MIN(length, size - 1));
    return MR_MIN(length, size - 1);
}

static uint64_t symbol_in_pool(struct vm *vm, uint64_t pool, uint16_t index)
{
    return mr_reader_u64(&vm->reader, address_of(vm, pool, SIZE_OF_POOL) + index * sizeof(pool)) &
           ~UINT64_C(1);
}

/* A lambda's class is named after its address, which would differ from run to run. */
static size_t read_class_name(struct vm *vm, uint64_t class, char *text, size_t size)
{
    size_t length = read_symbol(vm, word_of(vm, class, CLASS_NAME), text, size);
    const char *lambda = strstr(text, "$$Lambda");

    if (lambda)
        length = (size_t)(lambda - text) + strlen("$$Lambda");
    memset(text + length, 0, size - length);
    for (size_t i = 0; i < length; i++)
        text[i] = (char)(text[i] == '/' ? '.' : text[i]);
    return length;
}

static bool push_method(struct mr_stack *stack, struct vm *vm, uint64_t method, uint32_t bytecode)
{
    struct mr_track_name name = {.language = MR_LANGUAGE_JAVA};
    const uint64_t constant = word_of(vm, method, METHOD_CONSTANT);
    const uint64_t pool = word_of(vm, constant, CONSTANT_POOL);
    const uint64_t class = word_of(vm, pool, POOL_CLASS);
    const uint16_t source =
        has(vm, POOL_SOURCE) ? short_of(vm, pool, POOL_SOURCE) : short_of(vm, class, CLASS_SOURCE);
    size_t length = read_class_name(vm, class, name.function, sizeof(name.function) * 3 / 4);

    name.function[length++] = '.';
    read_symbol(vm, symbol_in_pool(vm, pool, short_of(vm, constant, CONSTANT_NAME)),
                name.function + length, sizeof(name.function) - length);
    if (source != 0)
        read_symbol(vm, symbol_in_pool(vm, pool, source), name.file, sizeof(name.file));
    name.line = find_line(*vm, constant, bytecode);
    return !vm->reader.failed && mr_stack_push_name(stack, &name);
}

static uint64_t slot_at(struct mr_reader *frames, uint64_t base, int slot)
{
    return mr_reader_u64(frames, base + (uint64_t)slot * sizeof(base));
}

static bool leave_interpreted(struct mr_stack *stack, struct vm *vm, struct mr_reader *frames,
                              struct mr_registers *at)
{
    const uint64_t method = slot_at(frames, at->fp, METHOD_SLOT);
    const uint64_t constant = word_of(vm, method, METHOD_CONSTANT);
    const uint64_t start = bytecode_of(vm, constant);
    const uint64_t size = short_of(vm, constant, CONSTANT_CODE_BYTES);
    uint32_t bytecode = NO_BYTECODE;

    for (int slot = FIRST_BYTECODE_SLOT; slot >= LAST_BYTECODE_SLOT; slot--) {
        const uint64_t index = slot_at(frames, at->fp, slot) - start;

        if (index < size && bytecode == NO_BYTECODE)
            bytecode = (uint32_t)index;
    }
    *at = (struct mr_registers){.pc = slot_at(frames, at->fp, 1),
                                .sp = slot_at(frames, at->fp, CALLER_SP_SLOT),
                                .fp = slot_at(frames, at->fp, 0)};
    return push_method(stack, vm, method, bytecode);
}

/* A heap's map has a byte for each segment: how many segments to go back towards its block. */
static uint64_t find_blob(struct vm *vm, uint64_t pc)
{
    for (size_t i = 0; i < vm->java->heap_count; i++) {
        const struct mr_java_code_heap *heap = &vm->java->heaps[i];
        uint64_t segment = (pc - heap->range.start) >> heap->segment_shift;

        for (int hops = 0; mr_code_range_holds(heap->range, pc) && hops < SEGMENT_HOPS_MAX;
             hops++) {
            const uint8_t back = mr_reader_u8(&vm->reader, heap->segment_map + segment);

            if (back == FREE_SEGMENT || back > segment || vm->reader.failed)
                break;
            if (back == 0)
                return address_of(vm, heap->range.start + (segment << heap->segment_shift),
                                  SIZE_OF_BLOCK);
            segment -= back;
        }
    }
    return 0;
}

/* The tables of an nmethod. JDK 23 moved the first two out of the code cache, and 25 the third. */
struct debug_tables {
    uint64_t pcs, pcs_end, scopes, metadata;
};

static struct debug_tables find_debug_tables(struct vm *vm, uint64_t blob)
{
    const bool is_outside = has(vm, NMETHOD_IMMUTABLE_DATA);
    const uint64_t base = is_outside ? word_of(vm, blob, NMETHOD_IMMUTABLE_DATA) : blob;
    struct debug_tables tables = {
        .pcs = base + int_of(vm, blob, NMETHOD_PCS_OFFSET),
        .scopes = has(vm, NMETHOD_SCOPES) ? word_of(vm, blob, NMETHOD_SCOPES)
                                          : base + int_of(vm, blob, NMETHOD_SCOPES_OFFSET),
    };

    tables.pcs_end =
        is_outside ? tables.scopes : blob + int_of(vm, blob, NMETHOD_DEPENDENCIES_OFFSET);
    if (has(vm, BLOB_MUTABLE_DATA))
        tables.metadata =
            word_of(vm, blob, BLOB_MUTABLE_DATA) + int_of(vm, blob, BLOB_RELOCATION_BYTES);
    else if (is_outside)
        tables.metadata =
            blob + int_of(vm, blob, BLOB_DATA_OFFSET) + short_of(vm, blob, NMETHOD_METADATA_OFFSET);
    else
        tables.metadata = blob + int_of(vm, blob, NMETHOD_METADATA_OFFSET);
    return tables;
}

/* Returns the innermost scope of the call that returns to `pc`, or 0. The PcDescs are sorted. */
static uint32_t find_scope(struct vm *vm, uint64_t blob, const struct debug_tables *tables,
                           uint64_t pc)
{
    const uint64_t code = has(vm, BLOB_CODE) ? word_of(vm, blob, BLOB_CODE)
                                             : blob + int_of(vm, blob, BLOB_CODE_OFFSET);
    const uint64_t size = MR_MAX(address_of(vm, 0, SIZE_OF_PC), 1);
    uint64_t low = 0, high = (uint32_t)(tables->pcs_end - tables->pcs) / size;

    while (low < high && !vm->reader.failed) {
        const uint64_t middle = (low + high) / 2, entry = tables->pcs + middle * size;
        const uint64_t found = code + (uint64_t)(int32_t)int_of(vm, entry, PC_OFFSET);

        if (found == pc)
            return int_of(vm, entry, PC_SCOPE);
        if (found < pc)
            low = middle + 1;
        else
            high = middle;
    }
    return 0;
}

/*
 * A native method's wrapper has no scopes, and a frame that awaits deoptimization has lost its pc.
 */
static bool push_compiled(struct mr_stack *stack, struct vm *vm, uint64_t blob, uint64_t pc)
{
    struct vm attempt = *vm;
    const struct debug_tables tables = find_debug_tables(&attempt, blob);
    uint32_t scope = find_scope(&attempt, blob, &tables, pc);

    if (scope == 0)
        return push_method(stack, vm, word_of(vm, blob, NMETHOD_METHOD), NO_BYTECODE);
    while (scope != 0) {
        struct mr_byte_stream stream = {.reader = &vm->reader,
                                        .next = tables.scopes + scope,
                                        .end = tables.scopes + scope + SCOPE_BYTES_MAX};

        /* A scope starts with its caller's, and its method and bytecode, which count from 1. */
        scope = read_number(vm, &stream);
        const uint64_t slot = tables.metadata + (read_number(vm, &stream) - 1) * sizeof(slot);
        const uint32_t bytecode = read_number(vm, &stream) - 1;

        if (!push_method(stack, vm, mr_reader_u64(&vm->reader, slot), bytecode))
            return false;
    }
    return true;
}

/* The stub by which native code calls Java has no frame size, and ends the walk. */
static bool leave_compiled(struct mr_stack *stack, struct vm *vm, struct mr_reader *frames,
                           struct mr_registers *at)
{
    const uint64_t pc = at->pc, blob = find_blob(vm, pc);
    const int32_t words = blob ? (int32_t)int_of(vm, blob, BLOB_FRAME_WORDS) : 0;
    char kind[sizeof("native nmethod")];

    if (words <= 0)
        return false;
    at->sp += (uint64_t)words * sizeof(at->sp);
    at->pc = slot_at(frames, at->sp, -1);
    at->fp = slot_at(frames, at->sp, -2);
    mr_reader_string(&vm->reader, word_of(vm, blob, BLOB_NAME), kind, sizeof(kind));
    return !strstr(kind, "nmethod") || push_compiled(stack, vm, blob, pc);
}

bool mr_java_walk(struct mr_stack *stack, struct mr_registers at)
{
    struct mr_java *java = &stack->source->runtimes->java;
    struct vm vm = {{.memory = &stack->source->metadata}, java};
    struct mr_reader frames = {.memory = &stack->source->stack};
    const size_t before = stack->count;

    if (!is_ready(java, vm.reader.memory))
        return false;
    for (int i = 0; i < FRAMES_MAX && !frames.failed; i++) {
        const bool is_interpreted = mr_code_range_holds(java->interpreter, at.pc);

        if (!(is_interpreted ? leave_interpreted : leave_compiled)(stack, &vm, &frames, &at))
            break;
        at.pc = mr_strip_signature(at.pc);
    }
    return stack->count > before;
}
