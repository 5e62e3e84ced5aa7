#include "track/preload/stack/modules.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "base/macros.h"

static struct mr_counts_file *counts_file;
static uint64_t identities[MR_TRACK_MAX_MODULES];
static _Atomic uint32_t count;
static atomic_flag is_adding;

/* The file names of support libraries begin with these. zlib allocates for its caller's stream. */
static const char *const support_names[] = {
    "ld-linux",   "ld-2.",       "ld64.so",      "libc.so",     "libc-2.",      "libdl.so",
    "libpthread", "librt.so",    "libstdc++.so", "libc++.so",   "libc++abi.so", "libgcc_s.so",
    "libz.so",    "libjemalloc", "libtcmalloc",  "libmimalloc",
};

void mr_modules_start(struct mr_counts_file *fresh)
{
    counts_file = fresh;
    count = counts_file->header.module_count = MR_TRACK_NO_MODULE + 1;
    atomic_flag_clear(&is_adding);
    mr_loader_reset_epoch();
}

static bool is_support(const char *path)
{
    const char *name = mr_base_name(path);

    for (size_t i = 0; i < MR_COUNT_OF(support_names); i++)
        if (strncmp(name, support_names[i], strlen(support_names[i])) == 0)
            return true;
    return false;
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

static void fill_entry(struct mr_track_module *entry, const struct mr_loaded_file *file,
                       bool support)
{
    const uint8_t *id = NULL;
    const size_t size = mr_loader_build_id(file, &id);

    set_addresses(entry, file);
    entry->flags = (file->name[0] == '\0' ? MR_TRACK_MODULE_PROGRAM : 0) |
                   (support ? MR_TRACK_MODULE_SUPPORT : 0);
    entry->build_id_size = (uint32_t)MR_MIN(size, sizeof entry->build_id);
    if (size > 0)
        memcpy(entry->build_id, id, entry->build_id_size);
    mr_loader_path(file, entry->path, sizeof entry->path);
}

/*
 * This runs once for each module. Waiting for the lock is safe, since its holder takes no other
 * lock and has signals blocked.
 */
static uint32_t add_module(const struct mr_loaded_file *file, uint64_t identity, bool support)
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
        fill_entry(&counts_file->modules[id], file, support);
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
        if (segment) {
            module->frames_index = index;
            module->frames_start = file->bias + segment->p_vaddr;
            module->frames_end = module->frames_start + segment->p_filesz;
        }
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
    module->is_support = module->is_tracker || is_support(file.name);
    find_frames(&file, module);

    if (module->id == MR_TRACK_NO_MODULE && count < MR_TRACK_MAX_MODULES)
        module->id = add_module(&file, identity, module->is_support);
    if (module->id == MR_TRACK_NO_MODULE)
        __atomic_fetch_add(&counts_file->header.overflows.modules, 1, __ATOMIC_RELAXED);
    else if (counts_file->modules[module->id].bias != file.bias)
        set_addresses(&counts_file->modules[module->id], &file);
    return true;
}
