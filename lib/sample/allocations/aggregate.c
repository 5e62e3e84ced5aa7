#include "sample/allocations/aggregate.h"

#include <errno.h>
#include <string.h>

#include "base/units.h"

#define LIBRARIES_MAX 2048
#define FILES_MAX 4096
#define STACKS_MAX 65536
#define NAMES_MAX 65536
#define SITES_MAX (MR_ORIGINS_MAX - LIBRARIES_MAX)

/* This limits the copies of all counts files together. */
#define TABLE_BYTES_MAX (512 * MR_MIB)

#define BATCH_MAX 1024

/*
 * Past this many stacks, one that holds nothing is named only if it has allocated more than a
 * thousandth of the total.
 */
#define NAMED_FREELY 4096
#define NOTABLE_SHARE 1000

/* A rise counts as a peak only if it is more than 64 KiB and more than a thirty-second. */
#define PEAK_RISE_MIN (64 * MR_KIB)
#define PEAK_RISE_SHARE 32

struct mr_aggregate_part_module {
    int library;   /* its row, or a negative number */
    uint32_t file; /* from 1, or 0 */
};

struct mr_account_row {
    struct mr_account closed; /* of the parts that are closed */
    struct mr_account sum;    /* that, and the parts added since mr_aggregate_begin() */

    /* These two are for a stack. */
    int site; /* its row; negative until the stack has names */
    bool is_requested;

    /* These are for a library or a site. */
    bool has_origin; /* its MR_EVENT_ORIGIN has been sent, with the id `sent.origin` */
    struct mr_account sent;
    uint64_t peak; /* the most live bytes that were sent */
};

enum part_state {
    PART_RUNNING,
    PART_EXITED,
    PART_REPLACED, /* by an exec */
};

static void free_table(struct mr_account_table *table)
{
    mr_index_free(&table->keys);
    free(table->items);
}

void mr_aggregate_free(struct mr_aggregate *aggregate)
{
    free_table(&aggregate->libraries);
    free_table(&aggregate->stacks);
    free_table(&aggregate->sites);
    mr_index_free(&aggregate->files);
    mr_index_free(&aggregate->names);
    mr_naming_files_free(&aggregate->new_files);
    free(aggregate->changed.items);
}

/* Records a full table or a lack of memory, and returns `result`. */
static int record_error(struct mr_aggregate *aggregate, int result)
{
    if (result == -E2BIG)
        aggregate->refused++;
    else if (result == -ENOMEM)
        aggregate->failure = result;
    return result;
}

/* Returns the key's row, which may be new, or a negative errno. */
static int find_row(struct mr_aggregate *aggregate, struct mr_account_table *table, const void *key,
                    size_t length, size_t limit)
{
    const int row = MR_RESERVE(table, table->count + 1)
                        ? mr_index_add(&table->keys, key, length, limit)
                        : -ENOMEM;

    if (table->count < table->keys.count)
        table->items[table->count++] = (struct mr_account_row){.site = -1};
    return record_error(aggregate, row);
}

/* Returns the file's number, from 1, or 0 if there is no room for it. */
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
    return record_error(aggregate, number) < 0 ? 0 : (uint32_t)number + 1;
}

/* The aggregate numbers files and not modules, so a frame is the same in every process. */
static uint64_t translate_frame(const struct mr_aggregate_part *part, uint64_t frame)
{
    const uint32_t module = mr_track_frame_module(frame);

    if (module == MR_TRACK_NAMED)
        return part->names.items[mr_track_frame_address(frame)];
    return mr_track_frame(part->modules.items[module].file, frame);
}

static uint64_t find_name(struct mr_aggregate *aggregate, const struct mr_aggregate_part *part,
                          struct mr_track_name name)
{
    name.native_frame = translate_frame(part, name.native_frame);

    const int number = mr_index_add(&aggregate->names, &name, sizeof(name), NAMES_MAX);

    return record_error(aggregate, number) < 0 ? 0
                                               : mr_track_frame(MR_TRACK_NAMED, (uint64_t)number);
}

static int find_stack(struct mr_aggregate *aggregate, const struct mr_aggregate_part *part,
                      const struct mr_track_stack *stack)
{
    uint64_t key[MR_TRACK_MAX_FRAMES];

    if (stack->depth == 0)
        return -ENOENT;
    for (size_t i = 0; i < stack->depth; i++)
        key[i] = translate_frame(part, stack->frames[i]);
    return find_row(aggregate, &aggregate->stacks, key, stack->depth * sizeof(*key), STACKS_MAX);
}

static int find_new_rows(struct mr_aggregate *aggregate, struct mr_aggregate_part *part,
                         const struct mr_process *process)
{
    const struct mr_counts_copy *copy = &part->copy;

    if (!MR_RESERVE(&part->modules, copy->modules.count) ||
        !MR_RESERVE(&part->names, copy->names.count) ||
        !MR_RESERVE(&part->stacks, copy->stacks.count)) {
        mr_counts_copy_free(&part->copy);
        part->modules.count = part->names.count = part->stacks.count = 0;
        return -ENOMEM;
    }
    for (uint32_t i = (uint32_t)part->modules.count; i < copy->modules.count; i++) {
        const struct mr_track_module *module = &copy->modules.items[i];
        const char *name = mr_counts_owner_name(copy, i);
        const bool has_frames =
            i != MR_TRACK_NO_MODULE && module->path[0] && copy->header.mode == MR_TRACK_DETAIL;

        part->modules.items[part->modules.count++] = (struct mr_aggregate_part_module){
            find_row(aggregate, &aggregate->libraries, name,
                     strnlen(name, MR_ORIGIN_NAME_BYTES - 1), LIBRARIES_MAX),
            has_frames ? find_file(aggregate, module, process) : 0,
        };
    }
    for (size_t i = part->names.count; i < copy->names.count; i++)
        part->names.items[part->names.count++] = find_name(aggregate, part, copy->names.items[i]);
    for (size_t i = part->stacks.count; i < copy->stacks.count; i++)
        part->stacks.items[part->stacks.count++] =
            find_stack(aggregate, part, &copy->stacks.items[i]);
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

static void warn_of_uncounted(struct mr_stream *stream, pid_t pid,
                              const struct mr_counts_copy *copy)
{
    const struct mr_track_overflows *overflows = &copy->header.overflows;
    const struct {
        uint64_t count;
        int limit;
        const char *what, *effect;
    } tables[] = {
        {overflows->blocks, MR_TRACK_MAX_BLOCKS, "large blocks", "are not counted"},
        {overflows->modules, MR_TRACK_MAX_MODULES, "libraries", "count as " MR_COUNTS_NO_LIBRARY},
        {overflows->sites, MR_TRACK_MAX_SITES, "call stacks",
         "count for their library alone. Raise --track-sample"},
        {copy->header.name_count == MR_TRACK_MAX_NAMES, MR_TRACK_MAX_NAMES,
         "lines of Java or Python", "end their stacks. Raise --track-sample"},
        {overflows->mappings, MR_TRACK_MAX_MAPPINGS, "anonymous mappings", "have no owner"},
    };

    if (copy->header.flags & MR_TRACK_OWN_MALLOC)
        mr_stream_warn(stream, "track_own_malloc",
                       "%.100s (process %d) has a malloc ahead of the tracker's, so its blocks are "
                       "not counted. Link its allocator as a shared library, and put the tracker "
                       "first in LD_PRELOAD",
                       mr_counts_program_name(copy), pid);
    for (size_t i = 0; i < MR_COUNT_OF(tables); i++) {
        if (tables[i].count > 0)
            mr_stream_warn(
                stream, "track_overflow",
                "%.100s (process %d) has more than the %d %s that the tracker holds, and "
                "the others %s",
                mr_counts_program_name(copy), pid, tables[i].limit, tables[i].what,
                tables[i].effect);
    }
}

void mr_aggregate_read(struct mr_aggregate *aggregate, struct mr_aggregate_part *part,
                       const struct mr_process *process, struct mr_stream *stream)
{
    const struct mr_track_header *header = &part->copy.header;
    const size_t before = mr_counts_copy_bytes(&part->copy);

    part->copy.bytes_max =
        before + 1 + (TABLE_BYTES_MAX - MR_MIN(aggregate->table_bytes, TABLE_BYTES_MAX));
    int result = record_error(aggregate, mr_counts_read(&part->file, MR_COUNTS_ALL, &part->copy));

    aggregate->table_bytes += mr_counts_copy_bytes(&part->copy) - before;
    record_error(aggregate, find_new_rows(aggregate, part, process));
    if (result < 0) {
        warn_unreadable(stream, part->pid, &part->file, result);
        return;
    }
    warn_of_uncounted(stream, part->pid, &part->copy);
    if (header->flags & MR_TRACK_OWN_MALLOC)
        return; /* if it is the only process, the report must not show zeros */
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

static void add_to_row(struct mr_account_table *table, int row, struct mr_account held,
                       enum part_state state)
{
    struct mr_account kept = {.allocated = held.allocated};

    if (row < 0)
        return;
    if (state == PART_EXITED) {
        kept.left = held.live;
        kept.left_blocks = held.blocks;
        kept.left_mapped = held.mapped;
    }
    if (state == PART_RUNNING)
        mr_account_merge(&table->items[row].sum, &held);
    else
        mr_account_merge(&table->items[row].closed, &kept);
}

static void add_part(struct mr_aggregate *aggregate, const struct mr_aggregate_part *part,
                     enum part_state state)
{
    const struct mr_counts_copy *copy = &part->copy;
    const struct mr_track_overflows *overflows = &copy->header.overflows;
    uint64_t *overflow =
        state == PART_RUNNING ? &aggregate->sum.overflow : &aggregate->closed_overflow;

    for (size_t i = 0; i < part->modules.count; i++)
        add_to_row(&aggregate->libraries, part->modules.items[i].library,
                   account_of(&copy->owners.items[i], 1), state);
    for (size_t i = 0; i < part->stacks.count; i++)
        add_to_row(&aggregate->stacks, part->stacks.items[i],
                   account_of(&copy->sites.items[i], MR_TRACK_BLOCK_UNIT), state);
    MR_FOR_EACH(mapping, &copy->mappings)
        add_to_row(&aggregate->libraries, part->modules.items[mapping->owner].library,
                   (struct mr_account){.mapped = mapping->end - mapping->start}, state);
    *overflow = mr_account_add(*overflow, overflows->modules + overflows->sites +
                                              overflows->blocks + overflows->mappings);
}

void mr_aggregate_part_free(struct mr_aggregate_part *part)
{
    mr_counts_close(&part->file);
    mr_counts_copy_free(&part->copy);
    free(part->modules.items);
    free(part->names.items);
    free(part->stacks.items);
    *part = (struct mr_aggregate_part){.file = MR_COUNTS_HANDLE_NONE};
}

void mr_aggregate_close(struct mr_aggregate *aggregate, struct mr_aggregate_part *part, bool exited)
{
    const uint64_t overhead = mr_counts_overhead(&part->file, &part->copy);

    aggregate->table_bytes -= MR_MIN(mr_counts_copy_bytes(&part->copy), aggregate->table_bytes);
    aggregate->closed_overhead =
        MR_MAX(aggregate->closed_overhead, MR_MIN(overhead, MR_ACCOUNT_MAX));
    add_part(aggregate, part, exited ? PART_EXITED : PART_REPLACED);
    mr_aggregate_part_free(part);
}

void mr_aggregate_begin(struct mr_aggregate *aggregate)
{
    MR_FOR_EACH(row, &aggregate->libraries)
        row->sum = row->closed;
    MR_FOR_EACH(row, &aggregate->stacks)
        row->sum = row->closed;
    aggregate->sum.tracker_bytes = aggregate->table_bytes = 0;
    aggregate->sum.overflow = mr_account_add(aggregate->closed_overflow, aggregate->refused);
}

void mr_aggregate_add(struct mr_aggregate *aggregate, const struct mr_aggregate_part *part)
{
    add_part(aggregate, part, PART_RUNNING);
    aggregate->table_bytes += mr_counts_copy_bytes(&part->copy);
    aggregate->sum.tracker_bytes =
        mr_account_add(aggregate->sum.tracker_bytes, mr_counts_overhead(&part->file, &part->copy));
}

bool mr_aggregate_has_peak(const struct mr_aggregate *aggregate)
{
    MR_FOR_EACH(row, &aggregate->libraries) {
        if (row->sum.live > row->peak + MR_MAX(row->peak / PEAK_RISE_SHARE, PEAK_RISE_MIN))
            return true;
    }
    return false;
}

bool mr_aggregate_request_names(struct mr_aggregate *aggregate, struct mr_naming *naming)
{
    const bool has_files = aggregate->new_files.count > 0;
    uint64_t allocated = 0;

    naming->requests.count = 0;
    if (!MR_RESERVE(&naming->files, naming->files.count + aggregate->new_files.count) ||
        !mr_naming_copy_names(naming, &aggregate->names) ||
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

        if (row->is_requested ||
            (aggregate->names_requested >= NAMED_FREELY && !row->sum.live && !row->sum.left &&
             row->sum.allocated <= allocated / NOTABLE_SHARE))
            continue;
        struct mr_naming_request *request = &naming->requests.items[naming->requests.count++];

        *request = (struct mr_naming_request){.tag = i, .depth = key->length / sizeof(uint64_t)};
        memcpy(request->frames, key->bytes, key->length);
        row->is_requested = true;
        aggregate->names_requested++;
    }
    return has_files || naming->requests.count > 0;
}

void mr_aggregate_apply_names(struct mr_aggregate *aggregate, const struct mr_naming *naming,
                              struct mr_stream *stream)
{
    if (naming->answers.failed) {
        record_error(aggregate, -ENOMEM);
        return;
    }
    MR_FOR_EACH(request, &naming->requests)
        aggregate->stacks.items[request->tag].site =
            find_row(aggregate, &aggregate->sites, naming->answers.data + request->offset,
                     request->length, SITES_MAX);
    if (naming->problem[0])
        mr_stream_warn(stream, "track_symbols", "some frames have no names: %s", naming->problem);
}

static bool has_changed(const struct mr_account_row *row)
{
    const size_t first = offsetof(struct mr_account, live);

    return memcmp((const char *)&row->sum + first, (const char *)&row->sent + first,
                  sizeof(row->sum) - first) != 0;
}

/* Appends the table's changed accounts to `changed`, and sends the origin of each that is new. */
static void collect_changes(struct mr_aggregate *aggregate, struct mr_account_table *table,
                            struct mr_stream *stream)
{
    MR_FOR_EACH(row, table) {
        if (!has_changed(row))
            continue;
        if (!row->has_origin) {
            const char *key = table->keys.items[row - table->items].bytes;
            struct mr_origin origin = {.id = aggregate->origins_sent++, .library = key};
            struct mr_frame frames[MR_ORIGIN_DEPTH_MAX];

            if (table == &aggregate->sites)
                mr_naming_unpack(key, &origin, frames);
            mr_stream_send(stream, (struct mr_event){.kind = MR_EVENT_ORIGIN, .origin = &origin});
            row->sent.origin = origin.id;
            row->has_origin = true;
        }
        row->peak = MR_MAX(row->peak, row->sum.live);
        row->sum.origin = row->sent.origin;
        row->sent = aggregate->changed.items[aggregate->changed.count++] = row->sum;
    }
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

    if (!MR_RESERVE(&aggregate->changed, aggregate->libraries.count + aggregate->sites.count)) {
        aggregate->failure = -ENOMEM;
        return;
    }
    MR_FOR_EACH(site, &aggregate->sites)
        site->sum = (struct mr_account){0};
    MR_FOR_EACH(stack, &aggregate->stacks)
        if (stack->site >= 0)
            mr_account_merge(&aggregate->sites.items[stack->site].sum, &stack->sum);
    aggregate->changed.count = 0;
    collect_changes(aggregate, &aggregate->libraries, stream);
    collect_changes(aggregate, &aggregate->sites, stream);

    struct mr_allocations *sum = &aggregate->sum;

    /* Without this, a process that lives between two sums would seem to cost nothing. */
    sum->tracker_bytes = MR_MAX(sum->tracker_bytes, aggregate->closed_overhead);
    aggregate->closed_overhead = 0;
    sum->revision = MR_ALLOCATIONS_REVISION;
    sum->changed = aggregate->changed.items;
    sum->count = aggregate->changed.count;
    mr_stream_send(stream, (struct mr_event){.kind = MR_EVENT_ALLOCATIONS, .allocations = sum});
}

void mr_aggregate_send_part(struct mr_aggregate *aggregate, struct mr_aggregate_part *part,
                            const struct mr_process *process, struct mr_naming *naming,
                            struct mr_stream *stream)
{
    mr_aggregate_read(aggregate, part, process, stream);
    mr_aggregate_begin(aggregate);
    mr_aggregate_add(aggregate, part);
    while (mr_aggregate_request_names(aggregate, naming)) {
        mr_naming_run(naming);
        mr_aggregate_apply_names(aggregate, naming, stream);
    }
    mr_aggregate_send(aggregate, stream);
}
