#include "classify/hotspot/nmt.h"

#include <string.h>

#include "base/units.h"

enum symbol {
    LEVEL,
    COUNTERS,
    NAMES,      /* up to Java 17 */
    NAME_PAIRS, /* since: the constant's name, then the one that jcmd prints */
};

enum {
    LEVEL_SUMMARY = 2,
    LEVEL_DETAIL = 3
};

/* A tag has two counters, for malloc and arenas. Each has a count, bytes and, from 17, peaks. */
enum {
    SHORT_ENTRY_WORDS = 4,
    LONG_ENTRY_WORDS = 8,
    COUNTER_BYTES_WORD = 1
};

#define PREFIX "nmt."

void mr_vm_nmt_name_symbols(struct mr_symbol symbols[MR_VM_NMT_SYMBOL_COUNT])
{
    symbols[LEVEL] = (struct mr_symbol){.name = "_ZN10MemTracker15_tracking_levelE"};
    symbols[COUNTERS] = (struct mr_symbol){.name = "_ZN19MallocMemorySummary9_snapshotE"};
    symbols[NAMES] = (struct mr_symbol){.name = "_ZN7NMTUtil18_memory_type_namesE"};
    symbols[NAME_PAIRS] = (struct mr_symbol){.name = "_ZN7NMTUtil8_stringsE"};
}

static void read_names(struct mr_vm_nmt *nmt, struct mr_scene *scene,
                       const struct mr_symbol *symbols)
{
    const bool paired = symbols[NAME_PAIRS].address != 0;
    const struct mr_symbol *names = &symbols[paired ? NAME_PAIRS : NAMES];
    const uint64_t stride = (paired ? 2 : 1) * sizeof(uint64_t), count = names->size / stride;

    if (count > MR_VM_NMT_TAGS_MAX)
        return;
    for (size_t i = 0; i < count; i++) {
        char *text = stpcpy(nmt->names[i], PREFIX);
        uint64_t pointer;

        if (!mr_scene_read_word(scene, names->address + (i + 1) * stride - sizeof(pointer),
                                &pointer) ||
            !mr_scene_read_string(scene, pointer, text, sizeof(nmt->names[i]) - strlen(PREFIX)))
            return;
    }
    nmt->tag_count = count;
}

static bool is_on(struct mr_scene *scene, const struct mr_symbol *symbols)
{
    int32_t level;

    return mr_scene_read(scene, symbols[LEVEL].address, &level, sizeof(level)) &&
           (level == LEVEL_SUMMARY || level == LEVEL_DETAIL);
}

void mr_vm_nmt_read(struct mr_vm_nmt *nmt, struct mr_scene *scene,
                    const struct mr_symbol symbols[MR_VM_NMT_SYMBOL_COUNT])
{
    uint64_t words[MR_VM_NMT_TAGS_MAX * LONG_ENTRY_WORDS], in_arenas = 0;

    if (nmt->tag_count == 0 && is_on(scene, symbols))
        read_names(nmt, scene, symbols);
    if (nmt->tag_count == 0)
        return;

    /* A few words of totals follow the entries. */
    const size_t stride = symbols[COUNTERS].size / sizeof(*words) / nmt->tag_count;
    if ((stride != SHORT_ENTRY_WORDS && stride != LONG_ENTRY_WORDS) || !is_on(scene, symbols) ||
        !mr_scene_read(scene, symbols[COUNTERS].address, words,
                       nmt->tag_count * stride * sizeof(*words))) {
        for (size_t i = 0; i < nmt->tag_count; i++)
            mr_gauges_add(&scene->layout->gauges, nmt->names[i], MR_MALLOC_ARENAS, MR_ABSENT);
        return;
    }

    const uint64_t *malloced = words + COUNTER_BYTES_WORD, *arenas = malloced + stride / 2;
    for (size_t i = 0; i < nmt->tag_count; i++)
        in_arenas += arenas[i * stride];
    for (size_t i = 0; i < nmt->tag_count; i++) {
        uint64_t bytes = malloced[i * stride] + arenas[i * stride];

        /* Arenas are made of these chunks. As in jcmd, the tag keeps only the unused ones. */
        if (strcmp(nmt->names[i], PREFIX "Arena Chunk") == 0)
            bytes -= MR_MIN(bytes, in_arenas);
        mr_gauges_add(&scene->layout->gauges, nmt->names[i], MR_MALLOC_ARENAS, bytes);
    }
}
