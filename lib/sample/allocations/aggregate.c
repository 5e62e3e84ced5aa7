#include "sample/allocations/aggregate.h"

#include <errno.h>
#include <string.h>

#include "base/containers.h"
#include "base/units.h"
#include "sample/allocations/accounts.h"

#define LIBRARIES_MAX 2048
#define FILES_MAX 4096
#define STACKS_MAX 65536
#define SITES_MAX (MR_ORIGINS_MAX - LIBRARIES_MAX)

/* This limits the copies of all counts files together. */
#define TABLE_BYTES_MAX (512 * MR_MIB)

#define BATCH_MAX 1024

/* Past this many, a stack that holds nothing gets a name only for a thousandth of all allocated. */
#define NAMED_FREELY 4096
#define NOTABLE_SHARE 1000

/* A rise that is less than this, or a thirty-second, waits for the end of the interval. */
#define PEAK_RISE_MIN (64 * MR_KIB)
#define PEAK_RISE_SHARE 32

struct mr_aggregate_part_module {
    int library;   /* its row, or a negative number */
    uint32_t file; /* from 1, or 0 */
};

struct mr_aggregate {
    struct mr_account_table libraries, stacks;
    struct mr_origin_table origins;
    struct mr_index files; /* that frames lie in, by path and build id */
    struct mr_naming_files new_files;
    struct mr_allocations sum;
    uint64_t closed_overflow, refused; /* the second: what had no room here */
    uint64_t closed_overhead; /* the largest of the parts closed since the last sum was sent */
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
    mr_account_table_free(&freed->libraries);
    mr_account_table_free(&freed->stacks);
    mr_origin_table_free(&freed->origins);
    mr_index_free(&freed->files);
    mr_naming_files_free(&freed->new_files);
    mr_freep(aggregate);
}

int mr_aggregate_failure(const struct mr_aggregate *aggregate)
{
    return aggregate->failure;
}

/* Counts a refusal, keeps a failure, and passes `result` on. */
static int note(struct mr_aggregate *aggregate, int result)
{
    if (result == -E2BIG)
        aggregate->refused++;
    else if (result == -ENOMEM)
        aggregate->failure = result;
    return result;
}

static int find_library(struct mr_aggregate *aggregate, const char *name)
{
    struct mr_account_table *table = &aggregate->libraries;
    const int row =
        mr_account_table_find(table, name, strnlen(name, MR_ORIGIN_NAME_BYTES - 1), LIBRARIES_MAX);

    if (row >= 0 && table->items[row].origin < 0)
        table->items[row].origin =
            note(aggregate,
                 mr_origin_table_add_library(&aggregate->origins, table->keys.items[row].bytes));
    return note(aggregate, row);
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
    return note(aggregate, mr_account_table_find(&aggregate->stacks, key,
                                                 stack->depth * sizeof(*key), STACKS_MAX));
}

static int enter_new(struct mr_aggregate *aggregate, struct mr_aggregate_part *part,
                     const struct mr_process *process)
{
    const struct mr_counts_copy *state = &part->state;

    if (!MR_RESERVE(&part->modules, state->modules.count) ||
        !MR_RESERVE(&part->sites, state->stacks.count)) {
        mr_counts_copy_free(&part->state);
        part->modules.count = part->sites.count = 0;
        return -ENOMEM;
    }
    for (uint32_t i = (uint32_t)part->modules.count; i < state->modules.count; i++) {
        const struct mr_track_module *module = &state->modules.items[i];
        const bool has_frames =
            i != MR_TRACK_NO_MODULE && module->path[0] && state->header.mode == MR_TRACK_DETAIL;

        part->modules.items[part->modules.count++] = (struct mr_aggregate_part_module){
            find_library(aggregate, mr_counts_owner_name(state, i)),
            has_frames ? find_file(aggregate, module, process) : 0,
        };
    }
    for (size_t i = part->sites.count; i < state->stacks.count; i++)
        part->sites.items[part->sites.count++] =
            find_stack(aggregate, part, &state->stacks.items[i]);
    return 0;
}

static void warn_unreadable(struct mr_stream *stream, pid_t pid,
                            const struct mr_counts_handle *file, int failure)
{
    struct mr_track_header header;

    if (failure == -EPROTO && mr_counts_read_header(file, &header) == -EPROTO)
        mr_stream_warn(stream, "track_version",
                       "the tracker in process %d writes version %u of its tables, and this "
                       "memrecorder reads version %d, so its allocations are not counted. Use the "
                       "program and the %s of one build",
                       pid, header.version, MR_TRACK_VERSION, MR_TRACK_LIBRARY);
    else if (failure == -ENOSPC)
        mr_stream_warn(stream, "track_overflow",
                       "the tracked processes have more call stacks than there is room for, so the "
                       "allocations of process %d stay as they were last read. Raise "
                       "--track-sample, or record fewer processes",
                       pid);
    else if (failure == -EBADMSG)
        mr_stream_warn(stream, "track_damaged",
                       "the tracker's tables in process %d were overwritten, so its allocations "
                       "stay as they were last read. Look for a stray write in the program",
                       pid);
}

static void warn_of_gaps(struct mr_stream *stream, pid_t pid, const struct mr_counts_copy *state)
{
    const struct mr_track_overflows *overflows = &state->header.overflows;
    const struct {
        uint64_t count;
        int limit;
        const char *what, *effect;
    } tables[] = {
        {overflows->blocks, MR_TRACK_MAX_BLOCKS, "large blocks", "are not counted"},
        {overflows->modules, MR_TRACK_MAX_MODULES, "libraries", "count as " MR_COUNTS_NO_LIBRARY},
        {overflows->sites, MR_TRACK_MAX_SITES, "call stacks",
         "count for their library alone. Raise --track-sample"},
        {overflows->mappings, MR_TRACK_MAX_MAPPINGS, "anonymous mappings", "have no owner"},
    };

    if (state->header.flags & MR_TRACK_OWN_MALLOC)
        mr_stream_warn(stream, "track_own_malloc",
                       "%.100s (process %d) has a malloc ahead of the tracker's, so its blocks are "
                       "not counted. Link its allocator as a shared library, and put the tracker "
                       "first in LD_PRELOAD",
                       mr_counts_program_name(state), pid);
    for (size_t i = 0; i < MR_COUNT_OF(tables); i++) {
        if (tables[i].count > 0)
            mr_stream_warn(
                stream, "track_overflow",
                "%.100s (process %d) has more than the %d %s that the tracker holds, and "
                "the others %s",
                mr_counts_program_name(state), pid, tables[i].limit, tables[i].what,
                tables[i].effect);
    }
}

void mr_aggregate_read(struct mr_aggregate *aggregate, struct mr_aggregate_part *part,
                       const struct mr_process *process, struct mr_stream *stream)
{
    const struct mr_track_header *header = &part->state.header;
    const size_t before = mr_counts_copy_bytes(&part->state);

    part->state.bytes_max =
        before + 1 + (TABLE_BYTES_MAX - MR_MIN(aggregate->table_bytes, TABLE_BYTES_MAX));
    int result = note(aggregate, mr_counts_read(&part->file, MR_COUNTS_ALL, &part->state));

    aggregate->table_bytes += mr_counts_copy_bytes(&part->state) - before;
    note(aggregate, enter_new(aggregate, part, process));
    if (result < 0) {
        warn_unreadable(stream, part->pid, &part->file, result);
        return;
    }
    warn_of_gaps(stream, part->pid, &part->state);
    if (header->flags & MR_TRACK_OWN_MALLOC)
        return; /* alone, it would make a report of zeros */
    aggregate->sum.mode = MR_MAX(aggregate->sum.mode, (enum mr_track_mode)header->mode);
    if (header->mode == MR_TRACK_DETAIL)
        aggregate->sum.sample_bytes =
            MR_MAX(aggregate->sum.sample_bytes, MR_MIN(header->sample_bytes, MR_ACCOUNT_MAX));
}

static struct mr_account account_of(const struct mr_track_counts *counts, uint64_t block_unit)
{
    const uint64_t blocks = mr_counts_live(counts->allocated_blocks, counts->freed_blocks);

    return (struct mr_account){
        .live = mr_counts_live(counts->allocated_bytes, counts->freed_bytes),
        .blocks = (blocks + block_unit / 2) / block_unit,
        .allocated = counts->allocated_bytes,
    };
}

static void post_part(struct mr_aggregate *aggregate, const struct mr_aggregate_part *part,
                      enum mr_fate fate)
{
    const struct mr_counts_copy *state = &part->state;
    const struct mr_track_overflows *overflows = &state->header.overflows;
    uint64_t *overflow =
        fate == MR_FATE_RUNNING ? &aggregate->sum.overflow : &aggregate->closed_overflow;

    for (size_t i = 0; i < part->modules.count; i++)
        mr_account_table_post(&aggregate->libraries, part->modules.items[i].library,
                              account_of(&state->owners.items[i], 1), fate);
    for (size_t i = 0; i < part->sites.count; i++)
        mr_account_table_post(&aggregate->stacks, part->sites.items[i],
                              account_of(&state->sites.items[i], MR_TRACK_BLOCK_UNIT), fate);
    MR_FOR_EACH(mapping, &state->mappings)
        mr_account_table_post(&aggregate->libraries, part->modules.items[mapping->owner].library,
                              (struct mr_account){.mapped = mapping->end - mapping->start}, fate);
    *overflow = mr_account_add(*overflow, overflows->modules + overflows->sites +
                                              overflows->blocks + overflows->mappings);
}

void mr_aggregate_part_free(struct mr_aggregate_part *part)
{
    mr_counts_close(&part->file);
    mr_counts_copy_free(&part->state);
    free(part->modules.items);
    free(part->sites.items);
    *part = (struct mr_aggregate_part){.file = MR_COUNTS_HANDLE_NONE};
}

void mr_aggregate_close(struct mr_aggregate *aggregate, struct mr_aggregate_part *part, bool exited)
{
    const uint64_t overhead = mr_counts_overhead(&part->file, &part->state);

    aggregate->table_bytes -= MR_MIN(mr_counts_copy_bytes(&part->state), aggregate->table_bytes);
    aggregate->closed_overhead =
        MR_MAX(aggregate->closed_overhead, MR_MIN(overhead, MR_ACCOUNT_MAX));
    post_part(aggregate, part, exited ? MR_FATE_EXITED : MR_FATE_REPLACED);
    mr_aggregate_part_free(part);
}

void mr_aggregate_begin(struct mr_aggregate *aggregate)
{
    mr_account_table_begin(&aggregate->libraries);
    mr_account_table_begin(&aggregate->stacks);
    aggregate->sum.tracker_bytes = aggregate->table_bytes = 0;
    aggregate->sum.overflow = mr_account_add(aggregate->closed_overflow, aggregate->refused);
}

void mr_aggregate_add(struct mr_aggregate *aggregate, const struct mr_aggregate_part *part)
{
    post_part(aggregate, part, MR_FATE_RUNNING);
    aggregate->table_bytes += mr_counts_copy_bytes(&part->state);
    aggregate->sum.tracker_bytes =
        mr_account_add(aggregate->sum.tracker_bytes, mr_counts_overhead(&part->file, &part->state));
}

bool mr_aggregate_has_peak(const struct mr_aggregate *aggregate)
{
    MR_FOR_EACH(row, &aggregate->libraries) {
        const uint64_t highest = row->origin < 0
                                     ? MR_ACCOUNT_MAX
                                     : mr_origin_table_peak(&aggregate->origins, row->origin);

        if (row->sum.live > highest + MR_MAX(highest / PEAK_RISE_SHARE, PEAK_RISE_MIN))
            return true;
    }
    return false;
}

bool mr_aggregate_has_new_files(const struct mr_aggregate *aggregate)
{
    return aggregate->new_files.count > 0;
}

bool mr_aggregate_ask(struct mr_aggregate *aggregate, struct mr_naming *naming)
{
    const bool has_files = mr_aggregate_has_new_files(aggregate);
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

    MR_FOR_EACH(row, &aggregate->libraries)
        allocated = mr_account_add(allocated, row->sum.allocated);
    for (size_t i = 0; i < aggregate->stacks.count && naming->requests.count < BATCH_MAX; i++) {
        struct mr_account_row *row = &aggregate->stacks.items[i];
        const struct mr_key *key = &aggregate->stacks.keys.items[i];

        if (row->asked || (aggregate->asked >= NAMED_FREELY && !row->sum.live && !row->sum.left &&
                           row->sum.allocated <= allocated / NOTABLE_SHARE))
            continue;
        struct mr_naming_request *request = &naming->requests.items[naming->requests.count++];

        *request = (struct mr_naming_request){.tag = i, .depth = key->length / sizeof(uint64_t)};
        memcpy(request->frames, key->bytes, key->length);
        row->asked = true;
        aggregate->asked++;
    }
    return has_files || naming->requests.count > 0;
}

void mr_aggregate_learn(struct mr_aggregate *aggregate, const struct mr_naming *naming,
                        struct mr_stream *stream)
{
    if (naming->answers.failed) {
        note(aggregate, -ENOMEM);
        return;
    }
    MR_FOR_EACH(request, &naming->requests)
        aggregate->stacks.items[request->tag].origin =
            note(aggregate, mr_origin_table_find_site(&aggregate->origins,
                                                      naming->answers.data + request->offset,
                                                      request->length, SITES_MAX));
    if (naming->trouble[0])
        mr_stream_warn(stream, "track_symbols", "some frames have no names: %s", naming->trouble);
}

void mr_aggregate_send(struct mr_aggregate *aggregate, struct mr_stream *stream)
{
    if (aggregate->sum.mode == MR_TRACK_OFF)
        return;
    if (aggregate->refused)
        mr_stream_warn(
            stream, "track_overflow",
            "the run had more than %d libraries or %d call sites, and the later ones are "
            "left out. Raise --track-sample, or record fewer processes",
            LIBRARIES_MAX, SITES_MAX);

    mr_origin_table_add_sums(&aggregate->origins, &aggregate->libraries);
    mr_origin_table_add_sums(&aggregate->origins, &aggregate->stacks);
    /* Or a process that lives between two sums would seem to cost nothing. */
    aggregate->sum.tracker_bytes = MR_MAX(aggregate->sum.tracker_bytes, aggregate->closed_overhead);
    aggregate->closed_overhead = 0;
    aggregate->sum.revision = MR_ALLOCATIONS_REVISION;
    note(aggregate, mr_origin_table_send(&aggregate->origins, aggregate->sum, stream));
}
