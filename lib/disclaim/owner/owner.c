#include "disclaim/owner/owner.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"

#define BLOCKS_AT_ONCE 1024
#define LIBRARIES_SHOWN 12

/* To read through a smaller block of another library costs less than to list it. */
#define WORTH_SKIPPING (64 * MR_KIB)

int mr_owner_names_add(struct mr_owner_names *names, const char *name, struct mr_error *error)
{
    if (!*mr_text_base_name(name))
        return mr_error_set(error, -EINVAL, "'%s' is not a library's name, such as libzip.so",
                            name);
    if (names->count == MR_OWNER_NAMES_MAX)
        return mr_error_set(error, -EINVAL, "more than %d names: use a glob", MR_OWNER_NAMES_MAX);
    names->items[names->count++] = name;
    return 0;
}

const char *mr_owner_names_missing(const struct mr_owner_names *names, uint32_t found)
{
    for (size_t i = 0; i < names->count; i++)
        if (!(found >> i & 1))
            return names->items[i];
    return NULL;
}

/* Where ".so" or ".so.1.2" begins, or the end of a name that has neither. */
static const char *find_suffix(const char *name)
{
    const char *suffix = strstr(name, ".so");

    while (suffix && suffix[3] && suffix[3] != '.')
        suffix = strstr(suffix + 1, ".so");
    return suffix ? suffix : name + strlen(name);
}

/* Whether `longer` equals `shorter`, or adds only more of its ".so.1.2" suffix. */
static bool extends(const char *longer, const char *shorter)
{
    const char *rest = longer + strnlen(longer, strlen(shorter));

    return mr_text_starts_with(longer, shorter) && rest >= find_suffix(longer) &&
           (*rest == '\0' || *rest == '.');
}

bool mr_owner_name_matches(const char *typed, const char *library)
{
    char unversioned[MR_TRACK_MAX_PATH];

    typed = mr_text_base_name(typed);
    (void)snprintf(unversioned, sizeof(unversioned), "%.*s",
                   (int)(find_suffix(library) - library) + 3, library);
    return extends(library, typed) || (*find_suffix(library) && extends(typed, library)) ||
           fnmatch(typed, library, 0) == 0 || fnmatch(typed, unversioned, 0) == 0;
}

static uint64_t live_bytes_of(const struct mr_counts_copy *copy, uint32_t module)
{
    const struct mr_track_counts *counts = &copy->owners.items[module];

    return mr_counts_live(counts->allocated_bytes, counts->freed_bytes);
}

static void match_modules(struct mr_owner *owner, const struct mr_owner_names *names)
{
    const struct mr_counts_copy *copy = &owner->copy;

    memset(owner->modules, 0, sizeof(owner->modules));
    owner->live = 0;
    for (size_t i = 0; i < names->count; i++) {
        for (uint32_t module = 0; module < copy->modules.count; module++) {
            if (!mr_owner_name_matches(names->items[i], mr_counts_owner_name(copy, module)))
                continue;
            if (!owner->modules[module])
                owner->live += MR_MIN(live_bytes_of(copy, module), INT64_MAX - owner->live);
            owner->modules[module] = true;
            owner->found |= UINT32_C(1) << i;
        }
    }
}

static int add_listed(struct mr_owner *owner, struct mr_owner_extent listed)
{
    const struct mr_span span = listed.span;

    if (span.start == 0 || span.end <= span.start ||
        (!listed.is_owned && span.end - span.start < WORTH_SKIPPING))
        return 0;

    return MR_APPEND(&owner->listed, listed);
}

static int list_blocks(struct mr_owner *owner, const struct mr_counts_handle *file)
{
    const size_t total = owner->copy.header.block_count;
    struct mr_track_block blocks[BLOCKS_AT_ONCE];
    int result = 0;

    for (size_t done = 0; result == 0 && done < total; done += BLOCKS_AT_ONCE) {
        const size_t count = MR_MIN(total - done, BLOCKS_AT_ONCE);

        result = mr_counts_fetch(file, MR_COUNTS_OFFSET(blocks) + done * sizeof(*blocks), blocks,
                                 count * sizeof(*blocks));
        for (const struct mr_track_block *block = blocks; result == 0 && block < blocks + count;
             block++)
            result = add_listed(
                owner, (struct mr_owner_extent){{block->address, block->address + block->size},
                                                mr_owner_has_account(owner, block->account),
                                                false});
    }
    return result;
}

static int compare_listed(const void *left, const void *right)
{
    const struct mr_owner_extent *a = left, *b = right;

    return (a->span.start > b->span.start) - (a->span.start < b->span.start);
}

static int list_all(struct mr_owner *owner, const struct mr_counts_handle *file)
{
    int result = list_blocks(owner, file);

    MR_FOR_EACH(mapping, &owner->copy.mappings)
        if (result == 0)
            result = add_listed(owner, (struct mr_owner_extent){{mapping->start, mapping->end},
                                                                owner->modules[mapping->owner],
                                                                true});
    MR_SORT(&owner->listed, compare_listed);
    return result;
}

static int fail_unreadable(int code, pid_t pid, struct mr_error *error)
{
    if (code == -ENOENT)
        return mr_error_set(error, code,
                            "process %d is not tracked, so its memory has no owners. Start it "
                            "with 'memrecorder --track -- CMD', or preload " MR_TRACK_LIBRARY,
                            pid);
    if (code == -EPROTO)
        return mr_error_set(error, code, "process %d has another version of the tracker", pid);
    return mr_error_set_errno(error, code, "cannot read the tracker of process %d", pid);
}

int mr_owner_read(struct mr_owner *owner, const struct mr_owner_names *names,
                  const struct mr_process *process, struct mr_error *error)
{
    MR_CLEANUP(mr_counts_close) struct mr_counts_handle file = MR_COUNTS_HANDLE_NONE;
    int result = mr_counts_open(&file, process, O_RDONLY);

    owner->listed.count = owner->found = 0;
    if (result == 0)
        result = mr_counts_read(&file, MR_COUNTS_ALL, &owner->copy);
    if (result == 0)
        match_modules(owner, names);
    if (result == 0 && owner->found)
        result = list_all(owner, &file);
    return result < 0 ? fail_unreadable(result, process->pid, error) : 0;
}

void mr_owner_free(struct mr_owner *owner)
{
    mr_counts_copy_free(&owner->copy);
    free(owner->listed.items);
    *owner = (struct mr_owner){0};
}

static int compare_live(const void *left, const void *right, void *copy)
{
    const uint64_t a = live_bytes_of(copy, *(const uint32_t *)left);
    const uint64_t b = live_bytes_of(copy, *(const uint32_t *)right);

    return (a < b) - (a > b);
}

int mr_owner_explain_missing(const struct mr_owner *owner, const char *name, pid_t pid,
                             struct mr_error *error)
{
    const struct mr_counts_copy *copy = &owner->copy;
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    bool has_mapping[MR_TRACK_MAX_MODULES] = {0};
    uint32_t order[MR_TRACK_MAX_MODULES];
    size_t count = 0;

    MR_FOR_EACH(mapping, &copy->mappings)
        has_mapping[mapping->owner] = true;
    for (uint32_t module = 0; module < copy->modules.count; module++)
        if (live_bytes_of(copy, module) > 0 || has_mapping[module])
            order[count++] = module;
    qsort_r(order, count, sizeof(*order), compare_live, (void *)copy);

    for (size_t i = 0; i < MR_MIN(count, LIBRARIES_SHOWN); i++)
        mr_buffer_printf(&text, "%s%.60s (%s)", i ? ", " : "", mr_counts_owner_name(copy, order[i]),
                         mr_units_size(live_bytes_of(copy, order[i])).text);
    if (count > LIBRARIES_SHOWN)
        mr_buffer_printf(&text, " and %zu more", count - LIBRARIES_SHOWN);
    return mr_error_set(error, -ENOENT, "process %d has no owner '%s'. It has %s", pid, name,
                        count ? mr_buffer_text(&text) : "none");
}
