#include "record/aggregate.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/index.h"
#include "base/units.h"
#include "record/track_warnings.h"

#define LIBRARIES_MAX 2048
#define FILES_MAX 4096
#define STACKS_MAX 65536
#define SITES_MAX (MR_ORIGINS_MAX - LIBRARIES_MAX)

/* Of the copies of all regions together. */
#define TABLE_BYTES_MAX (512 * MR_MIB)

#define BATCH_MAX 1024

/* Past this many, a stack that holds nothing gets a name only for a thousandth of all allocated. */
#define NAMED_FREELY 4096
#define NOTABLE_SHARE 1000

/* A rise that is less than this, or a thirty-second, waits for the end of the interval. */
#define PEAK_RISE_MIN (64 * MR_KIB)
#define PEAK_RISE_SHARE 32

struct mr_aggregate_part_module {
    int library;   /* its tally, or a negative number */
    uint32_t file; /* from 1, or 0 */
};

/* Of a library's name, or of a stack as addresses. */
struct tally {
    struct mr_account closed, sum;
    int entry; /* negative if it has none */
    bool asked;
};

struct table {
    struct mr_index keys;
    MR_REGION_TABLE(struct tally) tallies; /* as `keys` */
};

/* What becomes an origin. Stacks that differ only in their addresses share one. */
struct entry {
    const char *name; /* a library's, or a naming's answer */
    bool is_site, announced;
    struct mr_account sum, sent;
    uint64_t highest; /* the most live bytes that were sent */
};

struct mr_aggregate {
    struct table libraries, stacks;
    struct mr_index files, sites;
    struct mr_naming_files new_files;
    MR_REGION_TABLE(int) site_entries; /* as `sites` */
    MR_REGION_TABLE(struct entry) entries;
    MR_REGION_TABLE(struct mr_account) changed;
    struct mr_allocations sum;
    uint64_t closed_overflow, refused; /* the second: what had no room here */
    uint64_t closed_overhead; /* the largest of the aggregate closed since the last sum was sent */
    uint32_t origins;
    size_t asked;
    size_t table_bytes; /* as of the last sum, and what has been read since */
    int failure;
};

struct mr_aggregate *mr_aggregate_new(void)
{
    return calloc(1, sizeof(struct mr_aggregate));
}

void mr_aggregate_freep(struct mr_aggregate **aggregate)
{
    struct mr_aggregate *freed = *aggregate;

    if (!freed)
        return;
    mr_index_free(&freed->libraries.keys);
    mr_index_free(&freed->stacks.keys);
    mr_index_free(&freed->files);
    mr_index_free(&freed->sites);
    mr_naming_files_free(&freed->new_files);
    free(freed->libraries.tallies.items);
    free(freed->stacks.tallies.items);
    free(freed->site_entries.items);
    free(freed->entries.items);
    free(freed->changed.items);
    mr_freep(aggregate);
}

int mr_aggregate_failure(const struct mr_aggregate *aggregate)
{
    return aggregate->failure;
}

/* Passes `result` on. */
static int note(struct mr_aggregate *aggregate, int result)
{
    if (result == -E2BIG)
        aggregate->refused++;
    else if (result == -ENOMEM)
        aggregate->failure = result;
    return result;
}

static int add_entry(struct mr_aggregate *aggregate, const char *name, bool is_site)
{
    struct entry *entry = MR_PUSH(&aggregate->entries);

    if (!entry)
        return note(aggregate, -ENOMEM);
    *entry = (struct entry){.name = name, .is_site = is_site};
    return (int)(entry - aggregate->entries.items);
}

static int find_tally(struct table *table, const void *key, size_t length, size_t limit)
{
    if (!MR_RESERVE(&table->tallies, table->tallies.count + 1))
        return -ENOMEM;

    int number = mr_index_add(&table->keys, key, length, limit);
    if (table->tallies.count < table->keys.count)
        table->tallies.items[table->tallies.count++] = (struct tally){.entry = -1};
    return number;
}

static int find_library(struct mr_aggregate *aggregate, const char *name)
{
    struct table *table = &aggregate->libraries;
    int number = find_tally(table, name, strnlen(name, MR_ORIGIN_NAME_BYTES - 1), LIBRARIES_MAX);

    if (number >= 0 && table->tallies.items[number].entry < 0)
        table->tallies.items[number].entry =
            add_entry(aggregate, table->keys.items[number].bytes, false);
    return note(aggregate, number);
}

static uint32_t find_file(struct mr_aggregate *aggregate, const struct mr_track_module *module,
                          const struct mr_process *process)
{
    char key[sizeof(module->path) + sizeof(module->build_id)];
    const size_t length = strlen(module->path) + 1, known = aggregate->files.count;

    memcpy(key, module->path, length);
    memcpy(key + length, module->build_id, module->build_id_size);

    int number =
        MR_RESERVE(&aggregate->new_files, aggregate->new_files.count + 1)
            ? mr_index_add(&aggregate->files, key, length + module->build_id_size, FILES_MAX)
            : -ENOMEM;
    if (aggregate->files.count > known) {
        struct mr_naming_file *file = &aggregate->new_files.items[aggregate->new_files.count++];

        *file = (struct mr_naming_file){.module = *module, .process = MR_PROCESS_NONE};
        if (process && mr_process_copy(&file->process, process) < 0)
            file->process = MR_PROCESS_NONE;
    }
    return note(aggregate, number) < 0 ? 0 : (uint32_t)number + 1;
}

/* With files for modules, the same stack has the same key in every process. */
static int find_stack(struct mr_aggregate *aggregate, const struct mr_aggregate_part *part,
                      const struct mr_track_stack *stack)
{
    uint64_t key[MR_TRACK_MAX_FRAMES];

    if (stack->depth == 0)
        return -ENOENT;
    for (size_t i = 0; i < stack->depth; i++)
        key[i] = mr_track_frame(part->modules.items[mr_track_frame_module(stack->frames[i])].file,
                                stack->frames[i]);
    return note(aggregate,
                find_tally(&aggregate->stacks, key, stack->depth * sizeof(*key), STACKS_MAX));
}

static int enter_new(struct mr_aggregate *aggregate, struct mr_aggregate_part *part,
                     const struct mr_process *process)
{
    const struct mr_region_state *state = &part->state;

    if (!MR_RESERVE(&part->modules, state->modules.count) ||
        !MR_RESERVE(&part->sites, state->stacks.count)) {
        mr_region_state_free(&part->state);
        part->modules.count = part->sites.count = 0;
        return -ENOMEM;
    }
    for (uint32_t i = (uint32_t)part->modules.count; i < state->modules.count; i++) {
        const struct mr_track_module *module = &state->modules.items[i];
        const bool has_frames =
            i != MR_TRACK_NO_MODULE && module->path[0] && state->header.mode == MR_TRACK_DETAIL;

        part->modules.items[part->modules.count++] = (struct mr_aggregate_part_module){
            find_library(aggregate, mr_region_owner_name(state, i)),
            has_frames ? find_file(aggregate, module, process) : 0,
        };
    }
    for (size_t i = part->sites.count; i < state->stacks.count; i++)
        part->sites.items[part->sites.count++] =
            find_stack(aggregate, part, &state->stacks.items[i]);
    return 0;
}

void mr_aggregate_read(struct mr_aggregate *aggregate, struct mr_aggregate_part *part,
                       const struct mr_process *process, struct mr_stream *stream)
{
    const struct mr_track_header *header = &part->state.header;
    const size_t before = mr_region_state_bytes(&part->state);

    part->state.bytes_max =
        before + 1 + (TABLE_BYTES_MAX - MR_MIN(aggregate->table_bytes, TABLE_BYTES_MAX));
    int result = note(aggregate, mr_region_read(&part->file, MR_REGION_ALL, &part->state));

    aggregate->table_bytes += mr_region_state_bytes(&part->state) - before;
    note(aggregate, enter_new(aggregate, part, process));
    if (result < 0) {
        mr_track_warn_unreadable(stream, part->pid, &part->file, result);
        return;
    }
    mr_track_warn_of_state(stream, part->pid, &part->state);
    if (header->flags & MR_TRACK_OWN_MALLOC)
        return; /* alone, it would make a report of zeros */
    aggregate->sum.mode = MR_MAX(aggregate->sum.mode, (enum mr_track_mode)header->mode);
    if (header->mode == MR_TRACK_DETAIL)
        aggregate->sum.sample_bytes =
            MR_MAX(aggregate->sum.sample_bytes, MR_MIN(header->sample_bytes, MR_ACCOUNT_MAX));
}

static void add(uint64_t *sum, uint64_t more)
{
    *sum = more < MR_ACCOUNT_MAX - *sum ? *sum + more : MR_ACCOUNT_MAX;
}

static void add_account(struct mr_account *sum, const struct mr_account *more)
{
    add(&sum->live, more->live);
    add(&sum->blocks, more->blocks);
    add(&sum->allocated, more->allocated);
    add(&sum->mapped, more->mapped);
    add(&sum->left, more->left);
    add(&sum->left_blocks, more->left_blocks);
    add(&sum->left_mapped, more->left_mapped);
}

enum fate {
    RUNNING,
    EXITED,
    REPLACED
};

static void post(struct table *table, int tally, struct mr_account held, enum fate fate)
{
    struct mr_account kept = {.allocated = held.allocated};

    if (tally < 0)
        return;
    if (fate == EXITED) {
        kept.left = held.live;
        kept.left_blocks = held.blocks;
        kept.left_mapped = held.mapped;
    }
    if (fate == RUNNING)
        add_account(&table->tallies.items[tally].sum, &held);
    else
        add_account(&table->tallies.items[tally].closed, &kept);
}

static struct mr_account account_of(const struct mr_track_counts *counts, uint64_t block_unit)
{
    const uint64_t blocks = mr_region_live(counts->allocated_blocks, counts->freed_blocks);

    return (struct mr_account){
        .live = mr_region_live(counts->allocated_bytes, counts->freed_bytes),
        .blocks = (blocks + block_unit / 2) / block_unit,
        .allocated = counts->allocated_bytes,
    };
}

static void post_part(struct mr_aggregate *aggregate, const struct mr_aggregate_part *part,
                      enum fate fate)
{
    const struct mr_region_state *state = &part->state;
    const struct mr_track_overflows *overflows = &state->header.overflows;
    uint64_t *overflow = fate == RUNNING ? &aggregate->sum.overflow : &aggregate->closed_overflow;

    for (size_t i = 0; i < part->modules.count; i++)
        post(&aggregate->libraries, part->modules.items[i].library,
             account_of(&state->owners.items[i], 1), fate);
    for (size_t i = 0; i < part->sites.count; i++)
        post(&aggregate->stacks, part->sites.items[i],
             account_of(&state->sites.items[i], MR_TRACK_BLOCK_UNIT), fate);
    MR_FOR_EACH(mapping, &state->mappings)
        post(&aggregate->libraries, part->modules.items[mapping->owner].library,
             (struct mr_account){.mapped = mapping->end - mapping->start}, fate);
    add(overflow, overflows->modules + overflows->sites + overflows->blocks + overflows->mappings);
}

void mr_aggregate_part_free(struct mr_aggregate_part *part)
{
    mr_region_close(&part->file);
    mr_region_state_free(&part->state);
    free(part->modules.items);
    free(part->sites.items);
    *part = (struct mr_aggregate_part){.file = MR_REGION_FILE_NONE};
}

void mr_aggregate_close(struct mr_aggregate *aggregate, struct mr_aggregate_part *part, bool exited)
{
    const uint64_t overhead = mr_region_overhead(&part->file, &part->state);

    aggregate->table_bytes -= MR_MIN(mr_region_state_bytes(&part->state), aggregate->table_bytes);
    aggregate->closed_overhead =
        MR_MAX(aggregate->closed_overhead, MR_MIN(overhead, MR_ACCOUNT_MAX));
    post_part(aggregate, part, exited ? EXITED : REPLACED);
    mr_aggregate_part_free(part);
}

void mr_aggregate_begin(struct mr_aggregate *aggregate)
{
    MR_FOR_EACH(tally, &aggregate->libraries.tallies)
        tally->sum = tally->closed;
    MR_FOR_EACH(tally, &aggregate->stacks.tallies)
        tally->sum = tally->closed;
    aggregate->sum.tracker_bytes = aggregate->table_bytes = 0;
    aggregate->sum.overflow = aggregate->closed_overflow;
    add(&aggregate->sum.overflow, aggregate->refused);
}

void mr_aggregate_add(struct mr_aggregate *aggregate, const struct mr_aggregate_part *part)
{
    post_part(aggregate, part, RUNNING);
    aggregate->table_bytes += mr_region_state_bytes(&part->state);
    add(&aggregate->sum.tracker_bytes, mr_region_overhead(&part->file, &part->state));
}

bool mr_aggregate_has_peak(const struct mr_aggregate *aggregate)
{
    MR_FOR_EACH(tally, &aggregate->libraries.tallies) {
        const uint64_t highest =
            tally->entry < 0 ? MR_ACCOUNT_MAX : aggregate->entries.items[tally->entry].highest;

        if (tally->sum.live > highest + MR_MAX(highest / PEAK_RISE_SHARE, PEAK_RISE_MIN))
            return true;
    }
    return false;
}

bool mr_aggregate_ask(struct mr_aggregate *aggregate, struct mr_naming *naming)
{
    const bool has_files = aggregate->new_files.count > 0;
    uint64_t allocated = 0;

    naming->requests.count = 0;
    if (!MR_RESERVE(&naming->files, naming->files.count + aggregate->new_files.count) ||
        (aggregate->stacks.keys.count > 0 && !MR_RESERVE(&naming->requests, BATCH_MAX))) {
        aggregate->failure = -ENOMEM;
        return false;
    }
    MR_FOR_EACH(file, &aggregate->new_files)
        naming->files.items[naming->files.count++] = *file;
    aggregate->new_files.count = 0;

    MR_FOR_EACH(tally, &aggregate->libraries.tallies)
        add(&allocated, tally->sum.allocated);
    for (size_t i = 0; i < aggregate->stacks.tallies.count && naming->requests.count < BATCH_MAX;
         i++) {
        struct tally *tally = &aggregate->stacks.tallies.items[i];
        const struct mr_key *key = &aggregate->stacks.keys.items[i];

        if (tally->asked || (aggregate->asked >= NAMED_FREELY && !tally->sum.live &&
                             !tally->sum.left && tally->sum.allocated <= allocated / NOTABLE_SHARE))
            continue;
        struct mr_naming_request *request = &naming->requests.items[naming->requests.count++];

        *request = (struct mr_naming_request){.tag = i, .depth = key->length / sizeof(uint64_t)};
        memcpy(request->frames, key->bytes, key->length);
        tally->asked = true;
        aggregate->asked++;
    }
    return has_files || naming->requests.count > 0;
}

static int find_site(struct mr_aggregate *aggregate, const char *answer, size_t length)
{
    int number = MR_RESERVE(&aggregate->site_entries, aggregate->sites.count + 1)
                     ? mr_index_add(&aggregate->sites, answer, length, SITES_MAX)
                     : -ENOMEM;

    if (note(aggregate, number) < 0)
        return number;
    if (aggregate->site_entries.count < aggregate->sites.count)
        aggregate->site_entries.items[aggregate->site_entries.count++] =
            add_entry(aggregate, aggregate->sites.items[number].bytes, true);
    return aggregate->site_entries.items[number];
}

void mr_aggregate_learn(struct mr_aggregate *aggregate, const struct mr_naming *naming,
                        struct mr_stream *stream)
{
    if (naming->answers.failed) {
        note(aggregate, -ENOMEM);
        return;
    }
    MR_FOR_EACH(request, &naming->requests)
        aggregate->stacks.tallies.items[request->tag].entry =
            find_site(aggregate, naming->answers.data + request->offset, request->length);
    if (naming->trouble[0])
        mr_stream_warn(stream, "track_symbols", "some frames have no names: %s", naming->trouble);
}

static void sum_entries(struct mr_aggregate *aggregate, const struct table *table)
{
    MR_FOR_EACH(tally, &table->tallies) {
        if (tally->entry >= 0)
            add_account(&aggregate->entries.items[tally->entry].sum, &tally->sum);
    }
}

static bool has_changed(const struct entry *entry)
{
    const size_t first = offsetof(struct mr_account, live);

    return memcmp((const char *)&entry->sum + first, (const char *)&entry->sent + first,
                  sizeof(entry->sum) - first) != 0;
}

static void announce(struct mr_aggregate *aggregate, struct entry *entry, struct mr_stream *stream)
{
    struct mr_frame frames[MR_ORIGIN_DEPTH_MAX];
    struct mr_origin origin = {.id = aggregate->origins++, .library = entry->name};

    if (entry->is_site)
        mr_naming_unpack(entry->name, &origin, frames);
    mr_stream_send(stream, (struct mr_event){.kind = MR_EVENT_ORIGIN, .origin = &origin});
    entry->sum.origin = origin.id;
    entry->announced = true;
}

void mr_aggregate_send(struct mr_aggregate *aggregate, struct mr_stream *stream)
{
    if (aggregate->sum.mode == MR_TRACK_OFF)
        return;
    if (!MR_RESERVE(&aggregate->changed, aggregate->entries.count)) {
        aggregate->failure = -ENOMEM;
        return;
    }
    if (aggregate->refused)
        mr_stream_warn(
            stream, "track_overflow",
            "the run had more than %d libraries or %d call sites, and the later ones are "
            "left out. Raise --track-sample, or record fewer processes",
            LIBRARIES_MAX, SITES_MAX);

    MR_FOR_EACH(entry, &aggregate->entries)
        entry->sum = (struct mr_account){.origin = entry->sent.origin};
    sum_entries(aggregate, &aggregate->libraries);
    sum_entries(aggregate, &aggregate->stacks);
    /* Or a process that lives between two sums would seem to cost nothing. */
    aggregate->sum.tracker_bytes = MR_MAX(aggregate->sum.tracker_bytes, aggregate->closed_overhead);
    aggregate->closed_overhead = 0;
    aggregate->sum.changed = aggregate->changed.items;
    aggregate->sum.count = 0;
    MR_FOR_EACH(entry, &aggregate->entries) {
        if (!has_changed(entry))
            continue;
        if (!entry->announced)
            announce(aggregate, entry, stream);
        entry->highest = MR_MAX(entry->highest, entry->sum.live);
        entry->sent = aggregate->changed.items[aggregate->sum.count++] = entry->sum;
    }
    mr_stream_send(stream,
                   (struct mr_event){.kind = MR_EVENT_ALLOCATIONS, .allocations = &aggregate->sum});
}
