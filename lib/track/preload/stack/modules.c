#include "track/preload/stack/modules.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "base/macros.h"
#include "track/preload/stack/names.h"

static struct mr_counts_file *counts_file;
static uint64_t identities[MR_TRACK_MAX_MODULES];
static _Atomic uint32_t count;
static atomic_flag is_adding;
static _Atomic uint32_t perf_map;

struct mr_runtimes mr_modules_runtimes;

#define PERF_MAP_IDENTITY 0

void mr_modules_start(struct mr_counts_file *fresh)
{
    counts_file = fresh;
    count = counts_file->header.module_count = MR_TRACK_NO_MODULE + 1;
    atomic_flag_clear(&is_adding);
    perf_map = 0;
    memset(&mr_modules_runtimes, 0, sizeof mr_modules_runtimes);
    mr_names_start(fresh);
    mr_loader_reset_epoch();
}

static uint64_t add_to_hash(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) /* FNV-1a */
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static uint64_t hash_file(const struct mr_loaded_file *file)
{
    const uint8_t *id = NULL;
    const size_t size = mr_loader_build_id(file, &id);
    const uint64_t hash = add_to_hash(UINT64_C(0xcbf29ce484222325), file->name, strlen(file->name));

    return size > 0 ? add_to_hash(hash, id, size)
                    : add_to_hash(hash, file->headers, file->count * sizeof *file->headers);
}

static uint32_t find_id(uint64_t identity)
{
    for (uint32_t id = MR_TRACK_NO_MODULE + 1, end = count; id < end; id++)
        if (identities[id] == identity)
            return id;
    return MR_TRACK_NO_MODULE;
}

static void set_addresses(struct mr_track_module *entry, const struct mr_loaded_file *file)
{
    const struct mr_object object = mr_loader_object(file);

    entry->bias = file->bias;
    entry->start = object.start;
    entry->end = object.end;
}

static bool open_symbols(struct mr_dynamic *dynamic, const struct mr_memory *memory,
                         const struct mr_loaded_file *file)
{
    for (const Elf64_Phdr *at = file->headers; at < file->headers + file->count; at++)
        if (at->p_type == PT_DYNAMIC)
            return mr_dynamic_open(dynamic, memory, file->bias + at->p_vaddr,
                                   mr_loader_object(file).start, file->bias);
    return false;
}

static void look_for_runtime(const struct mr_track_module *entry, const struct mr_loaded_file *file)
{
    struct mr_readable_pages pages = {{0}};
    const struct mr_memory memory = {mr_loader_read, &pages};
    struct mr_dynamic dynamic;

    if (counts_file->header.mode == MR_TRACK_DETAIL && open_symbols(&dynamic, &memory, file))
        mr_runtimes_add_module(&mr_modules_runtimes, &dynamic,
                               (struct mr_code_range){entry->start, entry->end});
}

static void fill_entry(struct mr_track_module *entry, const struct mr_loaded_file *file,
                       uint32_t flags)
{
    const uint8_t *id = NULL;
    const size_t size = mr_loader_build_id(file, &id);

    if (flags & MR_TRACK_MODULE_PERF_MAP) {
        entry->flags = flags;
        memcpy(entry->path, file->name, strlen(file->name) + 1);
        return;
    }
    set_addresses(entry, file);
    look_for_runtime(entry, file);
    entry->flags = flags | (file->name[0] == '\0' ? MR_TRACK_MODULE_PROGRAM : 0);
    entry->build_id_size = (uint32_t)MR_MIN(size, sizeof entry->build_id);
    if (size > 0)
        memcpy(entry->build_id, id, entry->build_id_size);
    mr_loader_path(file, entry->path, sizeof entry->path);
}

/*
 * This runs once for each module. Waiting for the lock is safe, since its holder takes no other
 * lock and has signals blocked.
 */
static uint32_t add_module(const struct mr_loaded_file *file, uint64_t identity, uint32_t flags)
{
    const int saved = errno;
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    while (atomic_flag_test_and_set(&is_adding))
        sched_yield();

    uint32_t id = find_id(identity);
    if (id == MR_TRACK_NO_MODULE && count < MR_TRACK_MAX_MODULES) {
        id = count;
        identities[id] = identity;
        fill_entry(&counts_file->modules[id], file, flags);
        __atomic_store_n(&counts_file->header.module_count, id + 1, __ATOMIC_RELEASE);
        count = id + 1;
    }

    atomic_flag_clear(&is_adding);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = saved;
    return id;
}

static void find_frames(const struct mr_loaded_file *file, struct mr_module *module)
{
    for (const Elf64_Phdr *at = file->headers; at < file->headers + file->count; at++) {
        const uintptr_t index = file->bias + at->p_vaddr;
        const Elf64_Phdr *segment =
            at->p_type == PT_GNU_EH_FRAME ? mr_loader_segment(file, index) : NULL;
        if (segment)
            module->tables =
                (struct mr_cfi_tables){file->bias + segment->p_vaddr,
                                       file->bias + segment->p_vaddr + segment->p_filesz, index};
    }
}

bool mr_modules_find(uintptr_t pc, struct mr_module *module)
{
    struct mr_loaded_file file;

    if (!mr_loader_find(pc, &file))
        return false;

    const uint64_t identity = hash_file(&file);
    *module = (struct mr_module){.id = find_id(identity), .bias = file.bias};
    module->is_tracker = mr_loader_segment(&file, (uintptr_t)&count) != NULL;
    module->is_support = module->is_tracker || mr_is_support_library(mr_base_name(file.name));
    find_frames(&file, module);

    if (module->id == MR_TRACK_NO_MODULE && count < MR_TRACK_MAX_MODULES)
        module->id = add_module(&file, identity, module->is_support ? MR_TRACK_MODULE_SUPPORT : 0);
    if (module->id == MR_TRACK_NO_MODULE)
        __atomic_fetch_add(&counts_file->header.overflows.modules, 1, __ATOMIC_RELAXED);
    else if (counts_file->modules[module->id].bias != file.bias)
        set_addresses(&counts_file->modules[module->id], &file);
    return true;
}

/*
 * Python's function only reads a thread-local value, whereas its list of threads could change under
 * us. Another library may have taken the place of one that was unloaded, so it is looked up again.
 */
uint64_t mr_modules_find_python_thread(void)
{
    struct mr_readable_pages pages = {{0}};
    const struct mr_memory memory = {mr_loader_read, &pages};
    struct mr_loaded_file file;
    struct mr_dynamic dynamic;

    if (!mr_loader_find(mr_modules_runtimes.python.interpreter.start, &file) ||
        !open_symbols(&dynamic, &memory, &file))
        return 0;

    const uintptr_t function = mr_dynamic_find(&dynamic, "PyGILState_GetThisThreadState", NULL);

    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return function ? (uintptr_t)((void *(*)(void))function)() : 0;
}

static bool exists(const char *path)
{
    const int saved = errno;
    const bool found = access(path, F_OK) == 0;

    errno = saved;
    return found;
}

uint32_t mr_modules_find_perf_map(void)
{
    char path[sizeof "/tmp/perf-4294967295.map"];
    char *start = path + sizeof path - sizeof ".map";

    if (perf_map != 0)
        return perf_map;
    memcpy(start, ".map", sizeof ".map");
    for (int32_t rest = counts_file->header.pid; rest > 0; rest /= 10)
        *--start = (char)('0' + rest % 10);
    start -= sizeof "/tmp/perf-" - 1;
    memcpy(start, "/tmp/perf-", sizeof "/tmp/perf-" - 1);
    if (exists(start))
        perf_map = add_module(&(struct mr_loaded_file){.name = start}, PERF_MAP_IDENTITY,
                              MR_TRACK_MODULE_PERF_MAP);
    return perf_map;
}

static void name_frame(const struct mr_track_module *module, uint64_t frame)
{
    struct mr_readable_pages pages = {{0}};
    const struct mr_memory memory = {mr_loader_read, &pages};
    const uintptr_t call = module->bias + mr_track_frame_address(frame) - 1;
    struct mr_track_name name = {.native_frame = frame, .language = MR_LANGUAGE_NATIVE};
    struct mr_loaded_file file;
    struct mr_dynamic dynamic;

    if (mr_loader_find(call, &file) && open_symbols(&dynamic, &memory, &file) &&
        mr_dynamic_function_at(&dynamic, call, name.function, sizeof name.function))
        mr_names_add(&name);
}

void mr_modules_name_deleted(const uint64_t *frames, size_t depth)
{
    uint32_t last = MR_TRACK_NO_MODULE;
    bool is_deleted = false;

    for (size_t i = 0; i < depth; i++) {
        const uint32_t id = mr_track_frame_module(frames[i]);

        if (id == MR_TRACK_NO_MODULE || id == MR_TRACK_NAMED || id == perf_map)
            continue;
        if (id != last)
            is_deleted = !exists(counts_file->modules[id].path);
        last = id;
        if (is_deleted && !mr_names_have(frames[i]))
            name_frame(&counts_file->modules[id], frames[i]);
    }
}
