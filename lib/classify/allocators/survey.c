#include "classify/allocators/survey.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/units.h"

#define SCAN_WORDS 2048
#define LONELY_WORDS 8

#define FIRST_WINDOW (64 * MR_KIB)
#define WINDOW_GROWTH 16

/* Tries in one stretch that find nothing. The bound keeps a stranger's terabytes cheap. */
#define MISSES_MAX 1024

bool mr_survey_read(struct mr_survey *survey, uint64_t address, void *bytes, size_t length)
{
    const struct mr_view *view = survey->scene->view;

    if (survey->budget == 0 || address + length < address)
        return false;
    survey->budget--;
    const int result = view->read(view->context, address, bytes, length);
    survey->blind |= result == -ENODATA;
    return result >= 0;
}

uint64_t mr_survey_word(struct mr_survey *survey, uint64_t address)
{
    uint64_t word;

    return mr_survey_read(survey, address, &word, sizeof(word)) ? word : 0;
}

bool mr_survey_holds(const struct mr_survey *survey, uint64_t address, uint64_t size)
{
    const struct mr_space *space = survey->scene->space;
    const uint64_t end = address + size;

    if (end <= address)
        return false;
    for (size_t i = mr_space_seek(space, address); address < end; address = space->items[i++].end) {
        if (i == space->count || space->items[i].start > address ||
            !mr_mapping_is_anonymous(&space->items[i]))
            return false;
    }
    return true;
}

static bool is_lonely(const uint64_t *words, size_t at, size_t count)
{
    for (size_t i = at + 1; i < MR_MIN(count, at + 1 + LONELY_WORDS); i++) {
        if (words[i] != 0)
            return false;
    }
    return true;
}

static bool scan_run(struct mr_survey *survey, struct mr_span run, mr_visit_word *visit,
                     void *context)
{
    uint64_t words[SCAN_WORDS];

    for (uint64_t at = run.start; at < run.end && survey->budget > 0; at += sizeof(words)) {
        const size_t count = (size_t)MR_MIN(SCAN_WORDS, (run.end - at) / sizeof(*words));

        if (!mr_survey_read(survey, at, words, count * sizeof(*words)))
            continue;
        for (size_t i = 0; i < count; i++) {
            if (words[i] == 0)
                continue;
            const struct mr_word word = {at + i * sizeof(*words), words[i],
                                         is_lonely(words, i, count)};
            if (visit(survey, &word, context))
                return true;
        }
    }
    return false;
}

static bool find_pages(struct mr_survey *survey, struct mr_span span, enum mr_residence residence,
                       struct mr_spans *runs)
{
    const struct mr_view *view = survey->scene->view;
    const struct mr_span pages = mr_span_round_out(span, survey->scene->space->page_size);

    return view->find_pages(view->context, pages, residence, runs) >= 0 && runs->count > 0;
}

static bool scan_window(struct mr_survey *survey, struct mr_span span, bool may_be_swapped,
                        mr_visit_word *visit, void *context)
{
    struct mr_spans *runs = &survey->runs[survey->depth];
    bool ended = false;

    if (may_be_swapped && find_pages(survey, span, MR_PAGES_SWAPPED, runs))
        survey->blind = true;
    if (!find_pages(survey, span, MR_PAGES_RESIDENT, runs))
        return false;

    survey->depth++;
    for (size_t i = 0; i < runs->count && !ended; i++) {
        const struct mr_span run = {MR_MAX(runs->items[i].start, span.start),
                                    MR_MIN(runs->items[i].end, span.end)};

        ended = scan_run(survey, run, visit, context);
    }
    survey->depth--;
    return ended;
}

/* A wrong guess ends at its first word, so it must not pay for the page tables of the rest. */
bool mr_survey_scan(struct mr_survey *survey, struct mr_span span, mr_visit_word *visit,
                    void *context)
{
    const struct mr_mapping *mapping = mr_space_find(survey->scene->space, span.start);

    if (!mapping || span.end <= span.start || survey->depth == MR_SURVEY_DEPTH ||
        survey->budget == 0)
        return false;
    survey->budget--;

    for (uint64_t width = FIRST_WINDOW; span.start < span.end; width *= WINDOW_GROWTH) {
        const struct mr_span window = {span.start,
                                       span.start + MR_MIN(width, span.end - span.start)};

        if (scan_window(survey, window, mapping->swap > 0, visit, context))
            return true;
        span.start = window.end;
    }
    return false;
}

struct filter {
    mr_visit_word *visit;
    void *context;
};

static bool visit_if_pointer(struct mr_survey *survey, const struct mr_word *word, void *context)
{
    const struct filter *filter = context;

    return word->value % sizeof(uint64_t) == 0 && mr_survey_holds(survey, word->value, 1) &&
           filter->visit(survey, word, filter->context);
}

bool mr_survey_scan_data(struct mr_survey *survey, mr_visit_word *visit, void *context)
{
    const struct mr_space *space = survey->scene->space;
    const struct mr_span module = survey->module->span;
    struct filter filter = {visit, context};

    for (size_t i = mr_space_seek(space, module.start);
         i < space->count && space->items[i].start < module.end; i++) {
        const struct mr_mapping *data = &space->items[i];

        if ((data->flags & MR_MAP_WRITE) &&
            mr_survey_scan(survey, (struct mr_span){data->start, MR_MIN(data->end, module.end)},
                           visit_if_pointer, &filter))
            return true;
    }
    return false;
}

static bool keep_word(struct mr_survey *survey, const struct mr_word *word, void *kept)
{
    (void)survey;
    *(struct mr_word *)kept = *word;
    return true;
}

bool mr_survey_first_word(struct mr_survey *survey, struct mr_span span, struct mr_word *word)
{
    return mr_survey_scan(survey, span, keep_word, word);
}

void mr_survey_probe(struct mr_survey *survey, uint64_t alignment, mr_probe *probe,
                     const void *context)
{
    const uint64_t mask = alignment - 1;
    uint64_t at = 0;

    MR_FOR_EACH(mapping, survey->scene->space) {
        struct mr_span rest = {mapping->start, mapping->end};

        if (mapping->rss + mapping->swap == 0 || !(mapping->flags & MR_MAP_WRITE) ||
            !mr_mapping_is_anonymous(mapping))
            continue;
        for (struct mr_span gap; mr_scene_next_gap(survey->scene, rest, &gap);
             rest.start = gap.end) {
            at = MR_MAX(at, (gap.start + mask) & ~mask);
            for (unsigned misses = 0; at < gap.end && misses < MISSES_MAX;) {
                const uint64_t size = probe(survey, at, context);

                misses += size == 0;
                at += MR_MAX(alignment, (size + mask) & ~mask);
            }
        }
    }
}

static bool join(struct mr_piece *piece, const struct mr_piece *other)
{
    if (piece->use != other->use || piece->tid != other->tid ||
        other->span.start > piece->span.end || other->span.end < piece->span.start)
        return false;
    piece->span.start = MR_MIN(piece->span.start, other->span.start);
    piece->span.end = MR_MAX(piece->span.end, other->span.end);
    return true;
}

static int compare_pieces(const void *left, const void *right)
{
    const uint64_t a = ((const struct mr_piece *)left)->span.start;
    const uint64_t b = ((const struct mr_piece *)right)->span.start;

    return (a > b) - (a < b);
}

static void compact(struct mr_pieces *pieces)
{
    size_t kept = 0;

    if (pieces->count > 1)
        qsort(pieces->items, pieces->count, sizeof(*pieces->items), compare_pieces);
    MR_FOR_EACH(piece, pieces) {
        if (kept == 0 || !join(&pieces->items[kept - 1], piece))
            pieces->items[kept++] = *piece;
    }
    pieces->count = kept;
}

bool mr_survey_add(struct mr_survey *survey, uint64_t address, uint64_t size,
                   const struct mr_use *use, pid_t tid)
{
    const struct mr_piece piece = {{address, address + size}, use, tid};
    struct mr_pieces *pieces = survey->pieces;

    if (!mr_survey_holds(survey, address, size))
        return false;
    if (pieces->count > 0 && join(&pieces->items[pieces->count - 1], &piece))
        return true;
    /* musl has a piece for every few pages, in no order: join them before taking more memory. */
    if (pieces->count == pieces->capacity) {
        compact(pieces);
        if (!MR_RESERVE(pieces, 2 * pieces->count + 1))
            return false;
    }
    pieces->items[pieces->count++] = piece;
    return true;
}

static const char *label_of(struct mr_scene *scene, const struct mr_piece *piece)
{
    const struct mr_threads *threads =
        piece->tid != 0 ? scene->view->threads(scene->view->context) : NULL;

    for (size_t low = 0, high = threads ? threads->count : 0; low < high;) {
        const size_t middle = low + (high - low) / 2;
        const struct mr_thread *thread = &threads->items[middle];

        if (thread->tid == piece->tid)
            return mr_arena_copy(&scene->layout->labels, thread->name,
                                 strnlen(thread->name, sizeof(thread->name)));
        if (thread->tid < piece->tid)
            low = middle + 1;
        else
            high = middle;
    }
    return piece->use->label;
}

void mr_survey_claim(struct mr_survey *survey)
{
    compact(survey->pieces);
    MR_FOR_EACH(piece, survey->pieces)
        mr_scene_claim(survey->scene, piece->span, piece->use->category, piece->use->evidence,
                       label_of(survey->scene, piece));
    mr_scene_settle(survey->scene);
}

void mr_survey_free(struct mr_survey *survey)
{
    for (size_t i = 0; i < MR_SURVEY_DEPTH; i++)
        mr_spans_free(&survey->runs[i]);
}
