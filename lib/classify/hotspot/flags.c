/*
 * HotSpot's -XX flags. Its table has a flag's value wherever that was given: in a file, a variable
 * or the command line.
 */
#include <limits.h>
#include <stdio.h>

#include "base/input/names.h"
#include "classify/hotspot/hotspot.h"

#define FLAGS_MAX 8192 /* a debug build has about 2,000 */

/* The low bits of JVMFlag::_flags say who set a flag last. The VM may round what the user gave. */
#define ORIGIN_MASK 0xfU
#define ORIGIN_LAST_OF_USERS 3         /* 1 to 3: the command line, a variable, a file */
#define WAS_ON_COMMAND_LINE (1U << 17) /* from JDK 9 */

enum flag {
    G1,
    PARALLEL,
    SERIAL,
    CMS,
    ZGC,
    SHENANDOAH,
    COLLECTOR_COUNT,
    DISABLE_ATTACH = COLLECTOR_COUNT,
    REDUCE_SIGNALS,
    ALT_TEMP_DIR,
    MAX_HEAP,
    INITIAL_HEAP,
    NEW_SIZE,
    PRE_TOUCH,
    HUGE_PAGES,
    COMPRESSED_OOPS,
    COMPACT_HEADERS,
    FLAG_COUNT,
};

static const char *const flag_names[FLAG_COUNT] = {
    [G1] = "UseG1GC",
    [PARALLEL] = "UseParallelGC",
    [SERIAL] = "UseSerialGC",
    [CMS] = "UseConcMarkSweepGC",
    [ZGC] = "UseZGC",
    [SHENANDOAH] = "UseShenandoahGC",
    [DISABLE_ATTACH] = "DisableAttachMechanism",
    [REDUCE_SIGNALS] = "ReduceSignalUsage",
    [ALT_TEMP_DIR] = "AltTempDir", /* from JDK 28 */
    [MAX_HEAP] = "MaxHeapSize",
    [INITIAL_HEAP] = "InitialHeapSize",
    [NEW_SIZE] = "NewSize",
    [PRE_TOUCH] = "AlwaysPreTouch",
    [HUGE_PAGES] = "UseTransparentHugePages",
    [COMPRESSED_OOPS] = "UseCompressedOops",
    [COMPACT_HEADERS] = "UseCompactObjectHeaders",
};

static const char *const collector_names[COLLECTOR_COUNT] = {
    "G1", "Parallel", "Serial", "CMS", "ZGC", "Shenandoah",
};

struct table {
    struct mr_vm_reader reader;
    uint64_t entries[FLAG_COUNT]; /* the address of each JVMFlag; 0 if this VM has none */
};

static void find_entries(struct table *table)
{
    struct mr_vm_reader *reader = &table->reader;
    const uint64_t first = mr_vm_word(reader, 0, MR_HS_FLAGS);
    const uint64_t count = mr_vm_word(reader, 0, MR_HS_FLAG_COUNT);
    const uint64_t stride = mr_vm_address(reader, 0, MR_HS_SIZE_OF_FLAG);
    char name[32];

    if (count > FLAGS_MAX || stride == 0)
        return;
    for (uint64_t i = 0; i < count; i++) {
        const uint64_t entry = first + i * stride;
        const uint64_t text = mr_vm_word(reader, entry, MR_HS_FLAG_NAME);

        if (text == 0) /* the table's last entry has no name */
            return;
        if (!mr_read_string(reader->ctx, text, name, sizeof(name)))
            continue;
        const int flag = mr_names_find(name, flag_names, FLAG_COUNT);

        if (flag >= 0)
            table->entries[flag] = entry;
    }
}

static uint64_t word_of(struct table *table, enum flag flag)
{
    struct mr_vm_reader *reader = &table->reader;
    const uint64_t entry = table->entries[flag];

    return entry ? mr_vm_word_at(reader, mr_vm_word(reader, entry, MR_HS_FLAG_VALUE)) : 0;
}

static bool is_on(struct table *table, enum flag flag)
{
    struct mr_vm_reader *reader = &table->reader;
    const uint64_t entry = table->entries[flag];
    uint8_t value = 0;

    if (entry)
        mr_vm_bytes_at(reader, mr_vm_word(reader, entry, MR_HS_FLAG_VALUE), &value, sizeof(value));
    return value != 0;
}

static bool was_given(const struct table *table, enum flag flag)
{
    struct mr_vm_reader reader = table->reader;
    const uint32_t bits = (uint32_t)mr_vm_int(&reader, table->entries[flag], MR_HS_FLAG_ORIGIN);

    return (bits & ORIGIN_MASK) - 1 < ORIGIN_LAST_OF_USERS || (bits & WAS_ON_COMMAND_LINE);
}

/* JDK 8 does not remember that the user gave a size that it has rounded. */
static struct mr_traits read_traits(struct table *table, int version)
{
    const bool is_jdk_8 = mr_hotspot_is_jdk_8(table->reader.fields);
    const bool has_initial = is_jdk_8 || was_given(table, INITIAL_HEAP);
    struct mr_traits traits = {
        .version = is_jdk_8 ? 8 : (uint32_t)version,
        .initial_heap_mib = has_initial ? (uint32_t)(word_of(table, INITIAL_HEAP) / MR_MIB) : 0,
        .young_size_given = was_given(table, NEW_SIZE),
        .touches_whole_heap = is_on(table, PRE_TOUCH),
        .heap_in_huge_pages = is_on(table, HUGE_PAGES),
    };

    traits.heap_size_given = has_initial || traits.young_size_given || was_given(table, MAX_HEAP);
    /* JDK 8 sets no flag where it chooses the serial collector itself. */
    enum flag collector = SERIAL;

    for (enum flag flag = 0; flag < COLLECTOR_COUNT; flag++)
        if (is_on(table, flag))
            collector = flag;
    snprintf(traits.collector, sizeof(traits.collector), "%s", collector_names[collector]);
    return traits;
}

void mr_hotspot_read_flags(struct mr_vm_reader reader, struct mr_hotspot *vm)
{
    struct table table = {.reader = reader};
    char path[PATH_MAX] = "";

    find_entries(&table);
    if (!table.entries[DISABLE_ATTACH] || !table.entries[REDUCE_SIGNALS])
        return;

    struct mr_hotspot_options options = {
        .flags = {.known = true,
                  .version = mr_vm_int(&table.reader, 0, MR_HS_MAJOR_VERSION),
                  .attach_disabled = is_on(&table, DISABLE_ATTACH),
                  .reduced_signals = is_on(&table, REDUCE_SIGNALS),
                  .serial_gc = is_on(&table, SERIAL)},
        .compressed_oops = is_on(&table, COMPRESSED_OOPS),
        .compact_headers = is_on(&table, COMPACT_HEADERS),
    };
    const uint64_t temp_dir = word_of(&table, ALT_TEMP_DIR);

    options.traits = read_traits(&table, options.flags.version);
    if (table.reader.failed ||
        (temp_dir != 0 && !mr_read_string(reader.ctx, temp_dir, path, sizeof(path))))
        return;
    /* The VM ignores a path that is not absolute. */
    if (path[0] == '/')
        snprintf(options.flags.temp_dir, sizeof(options.flags.temp_dir), "%.*s",
                 (int)sizeof(options.flags.temp_dir) - 1, path);
    vm->options = options;
}
