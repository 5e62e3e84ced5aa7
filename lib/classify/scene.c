#include "classify/scene.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "classify/loaded.h"
#include "classify/modules.h"
#include "proc/elf.h"

/* pagemap takes 1.2 ms for an empty GiB, and smaps up to 14 for a resident one. */
#define WALK_LIMIT_MIN (16 * MR_GIB)
#define WALK_LIMIT_RATIO 16

void mr_scene_claim(struct mr_scene *scene, struct mr_span span, enum mr_category category,
                    enum mr_evidence evidence, const char *label)
{
    const struct mr_claim claim = {span, label ? label : "", category, evidence};

    mr_claims_add(&scene->driver->claims, &claim);
}

void mr_scene_mark_unrecognised(struct mr_scene *scene, unsigned categories, const char *code,
                                const char *format, ...)
{
    struct mr_unrecognised *mark = MR_PUSH(&scene->driver->unrecognised);
    va_list args;

    if (!mark) {
        scene->driver->claims.failed = true;
        return;
    }
    mark->categories = categories;
    snprintf(mark->reason.code, sizeof(mark->reason.code), "%s", code);
    va_start(args, format);
    vsnprintf(mark->reason.message, sizeof(mark->reason.message), format, args);
    va_end(args);
}

unsigned mr_scene_claimed_categories(const struct mr_scene *scene)
{
    unsigned categories = 0;

    MR_FOR_EACH(claim, &scene->driver->claims.settled)
        categories |= MR_CATEGORY_BIT(claim->category);
    return categories;
}

/* No pages are counted: a mapping that is claimed in part is shared out by size. */
bool mr_scene_has_unexplained_memory(const struct mr_scene *scene, unsigned categories)
{
    const struct mr_claim_list *claims = &scene->driver->claims.settled;
    double unclaimed = 0, claimed = 0;
    size_t next = 0;

    MR_FOR_EACH(mapping, scene->space) {
        if (!mr_mapping_is_anonymous(mapping))
            continue;
        const uint64_t held = mapping->rss + (mapping->swap == MR_ABSENT ? 0 : mapping->swap);
        const double density = (double)held / (double)(mapping->end - mapping->start);

        unclaimed += (double)held;
        while (next < claims->count && claims->items[next].span.end <= mapping->start)
            next++;
        for (size_t i = next; i < claims->count && claims->items[i].span.start < mapping->end;
             i++) {
            const struct mr_claim *claim = &claims->items[i];
            const double share = density * (double)(MR_MIN(claim->span.end, mapping->end) -
                                                    MR_MAX(claim->span.start, mapping->start));

            unclaimed -= share;
            if (categories & MR_CATEGORY_BIT(claim->category))
                claimed += share;
        }
    }
    return unclaimed >= (double)MR_MIB && unclaimed >= claimed / 10;
}

static void apply_mark(struct mr_layout *layout, unsigned categories,
                       const struct mr_warning *reason)
{
    const bool several = categories & (categories - 1);
    char names[MR_CATEGORY_COUNT * 20] = "";

    for (size_t i = 0, length = 0; i < MR_CATEGORY_COUNT; i++) {
        if (!(categories & MR_CATEGORY_BIT(i)))
            continue;
        const char *separator = categories >> (i + 1) ? ", " : " and ";

        layout->unrecognised[i] = true;
        length += (size_t)snprintf(names + length, sizeof(names) - length, "%s%s",
                                   length > 0 ? separator : "", mr_categories[i].name);
    }
    mr_warnings_add(
        &layout->warnings, reason->code,
        "%s %s not measured, and %s memory counts as unknown or as another category: %s", names,
        several ? "are" : "is", several ? "their" : "its", reason->message);
}

void mr_scene_apply_unrecognised(struct mr_scene *scene)
{
    struct mr_claim_list *claims = &scene->driver->claims.settled;
    unsigned ruled = 0;
    size_t kept = 0;

    if (scene->driver->unrecognised.count == 0)
        return;
    MR_FOR_EACH(claim, claims) {
        if (claim->evidence == MR_EVIDENCE_RULE)
            ruled |= MR_CATEGORY_BIT(claim->category);
    }
    MR_FOR_EACH(mark, &scene->driver->unrecognised) {
        if (mark->categories & ~ruled)
            apply_mark(scene->layout, mark->categories & ~ruled, &mark->reason);
    }
    MR_FOR_EACH(claim, claims) {
        if (!scene->layout->unrecognised[claim->category])
            claims->items[kept++] = *claim;
    }
    claims->count = kept;
}

void mr_scene_settle(struct mr_scene *scene)
{
    mr_claims_settle(&scene->driver->claims);
}

bool mr_scene_next_gap(const struct mr_scene *scene, struct mr_span within, struct mr_span *gap)
{
    return mr_claims_next_gap(&scene->driver->claims, within, gap);
}

bool mr_scene_is_unclaimed(const struct mr_scene *scene, uint64_t address)
{
    struct mr_span gap;

    return mr_scene_next_gap(scene, (struct mr_span){address, address + 1}, &gap);
}

uint64_t mr_scene_walk_limit(const struct mr_scene *scene, uint64_t held)
{
    return scene->view->reads_holes ? WALK_LIMIT_MIN + WALK_LIMIT_RATIO * held : UINT64_MAX;
}

void mr_scene_warn_of_walk_limit(struct mr_scene *scene)
{
    mr_warnings_add(&scene->layout->warnings, "too_sparse",
                    "process %d has a reservation too large to be read page by page, so some of "
                    "its memory is unknown or is shared out by size. The totals are exact. Linux "
                    "6.7 and later can skip the holes",
                    scene->view->pid);
}

void mr_scene_close(struct mr_scene *scene)
{
    if (scene->driver->open_module)
        mr_closep(&scene->driver->open_fd);
    scene->driver->open_module = NULL;
}

/* The descriptor stays the scene's. */
static int open_module(struct mr_scene *scene, const struct mr_module *module)
{
    struct mr_scene_private *driver = scene->driver;

    if (driver->open_module != module) {
        mr_scene_close(scene);
        driver->open_module = module;
        driver->open_fd = scene->view->open_mapped(scene->view->context, module->first);
    }
    return driver->open_fd;
}

/* A page that the target wrote to no longer is what the file holds. */
static bool may_be_swapped(struct mr_scene *scene, const struct mr_mapping *mapping,
                           uint64_t address)
{
    const uint64_t start = address & ~(scene->space->page_size - 1);
    const struct mr_span page = {start, start + scene->space->page_size};
    struct mr_spans *runs = &scene->driver->runs;

    if (mapping->swap == 0 && !(mapping->flags & MR_MAP_WRITE))
        return false;
    return scene->view->find_pages(scene->view->context, page, MR_PAGES_SWAPPED, runs) < 0 ||
           runs->count > 0;
}

/* The bytes lie within one page. */
static bool read_from_file(struct mr_scene *scene, uint64_t address, void *bytes, size_t length)
{
    const struct mr_mapping *mapping = mr_space_find(scene->space, address);

    if (!mapping)
        return false;
    MR_FOR_EACH(module, scene->modules) {
        if (!mr_module_owns(module, mapping))
            continue;
        int fd = open_module(scene, module);
        off_t offset = (off_t)(mapping->offset + (address - mapping->start));

        return fd >= 0 && !may_be_swapped(scene, mapping, address) &&
               pread(fd, bytes, length, offset) == (ssize_t)length;
    }
    return false;
}

static size_t within_page(const struct mr_scene *scene, uint64_t address, size_t length)
{
    const uint64_t left = scene->space->page_size - address % scene->space->page_size;

    return (size_t)MR_MIN(left, length);
}

bool mr_scene_read(struct mr_scene *scene, uint64_t address, void *bytes, size_t length)
{
    const struct mr_view *view = scene->view;

    if (!scene->readable || address + length < address)
        return false;
    int result = view->read(view->context, address, bytes, length);
    if (result != -ENODATA)
        return result >= 0;

    for (size_t done = 0, part; done < length; done += part) {
        char *to = (char *)bytes + done;

        part = within_page(scene, address + done, length - done);
        if (part < length)
            result = view->read(view->context, address + done, to, part);
        if (result == -ENODATA ? !read_from_file(scene, address + done, to, part) : result < 0)
            return false;
    }
    return true;
}

bool mr_scene_read_word(struct mr_scene *scene, uint64_t address, uint64_t *word)
{
    return mr_scene_read(scene, address, word, sizeof(*word));
}

bool mr_scene_read_string(struct mr_scene *scene, uint64_t address, char *text, size_t size)
{
    /* Page by page, as the one after the string's end need not be there. */
    for (size_t done = 0, part; done < size; done += part) {
        part = within_page(scene, address + done, size - done);
        if (!mr_scene_read(scene, address + done, text + done, part))
            return false;
        if (memchr(text + done, '\0', part))
            return true;
    }
    return false;
}

const struct mr_module *mr_scene_find_module(const struct mr_scene *scene, const char *prefix)
{
    MR_FOR_EACH(module, scene->modules) {
        if (mr_text_starts_with(module->name, prefix))
            return module;
    }
    return NULL;
}

static void warn_of_file(struct mr_scene *scene, const struct mr_module *module)
{
    const bool gone = module->first->flags & MR_MAP_DELETED;

    mr_warnings_add(&scene->layout->warnings, "file_unreachable",
                    "%.200s %s, so only what is resident of it was read, and some memory may be "
                    "unknown or guessed from its shape. Run as root or with "
                    "CAP_CHECKPOINT_RESTORE%s",
                    module->first->name,
                    gone ? "was replaced or deleted after it was loaded" : "cannot be opened",
                    gone ? ", or restart the program" : "");
}

int mr_scene_find_symbols(struct mr_scene *scene, const struct mr_module *module,
                          struct mr_symbol *symbols, size_t count)
{
    for (size_t i = 0; i < count; i++)
        symbols[i].address = symbols[i].size = 0;
    if (!scene->view)
        return -ENOENT;
    int fd = open_module(scene, module);
    if (fd < 0 && scene->readable)
        warn_of_file(scene, module);
    if (!module->measured)
        return -ENOENT;
    if (count == 0)
        return 0;
    if (fd < 0)
        return mr_loaded_find_symbols(scene->view, module, symbols, count);

    MR_CLEANUP(mr_freep) struct mr_elf_symbol *in_file = calloc(count, sizeof(*in_file));
    if (!in_file)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        in_file[i].name = symbols[i].name;

    int found = mr_elf_find_symbols(fd, in_file, count);
    for (size_t i = 0; found > 0 && i < count; i++) {
        if (in_file[i].address != 0) {
            symbols[i].address = module->bias + in_file[i].address;
            symbols[i].size = in_file[i].size;
        }
    }
    return found;
}
