/* One look at an allocator's structures: bounded reads, and a list of the memory that they name. */
#pragma once

#include "classify/classifier.h"
#include "classify/cycle.h"

/* What a piece of memory is for. Pieces are joined if they point to the same one. */
struct mr_use {
    enum mr_category category;
    enum mr_evidence evidence;
    const char *label;
};

struct mr_piece {
    struct mr_span span;
    const struct mr_use *use;
    pid_t tid; /* if not 0, the thread whose name is a better label */
};

struct mr_pieces {
    struct mr_piece *items;
    size_t count, capacity;
};

#define MR_SURVEY_DEPTH 3 /* of scans within scans */

/* Zero it to start, and keep it between samples for its memory. */
struct mr_survey {
    struct mr_scene *scene;
    const struct mr_module *module; /* that holds the allocator's variables */
    struct mr_pieces *pieces;
    uint64_t budget; /* reads left; when it is spent, every read fails */
    bool blind;      /* something that was wanted is in swap */
    size_t depth;
    struct mr_spans runs[MR_SURVEY_DEPTH];
};

bool mr_survey_read(struct mr_survey *survey, uint64_t address, void *bytes, size_t length);
uint64_t mr_survey_word(struct mr_survey *survey, uint64_t address); /* 0 if it cannot be read */

/* Is all of this private anonymous memory, accessible or not? */
bool mr_survey_holds(const struct mr_survey *survey, uint64_t address, uint64_t size);

struct mr_word {
    uint64_t address, value;
    bool lonely; /* zeros follow, as in a sparse table */
};

/* Returns true to end the scan. */
typedef bool mr_visit_word(struct mr_survey *survey, const struct mr_word *word, void *context);

/* Visits, upwards, the resident words of `span` that are not 0. True if the visitor ended it. */
bool mr_survey_scan(struct mr_survey *survey, struct mr_span span, mr_visit_word *visit,
                    void *context);

/* The same for the words of the module's data and bss that point into anonymous memory. */
bool mr_survey_scan_data(struct mr_survey *survey, mr_visit_word *visit, void *context);

/* The first resident word of `span` that is not 0. False if there is none. */
bool mr_survey_first_word(struct mr_survey *survey, struct mr_span span, struct mr_word *word);

/* Returns the size of what starts at `address`, or 0. */
typedef uint64_t mr_probe(struct mr_survey *survey, uint64_t address, const void *context);

/* Tries the multiples of `alignment` in the anonymous memory that nothing has claimed. */
void mr_survey_probe(struct mr_survey *survey, uint64_t alignment, mr_probe *probe,
                     const void *context);

/* Notes a piece, unless some of it is not anonymous memory. */
bool mr_survey_add(struct mr_survey *survey, uint64_t address, uint64_t size,
                   const struct mr_use *use, pid_t tid);

/* Claims the pieces so far, and settles. */
void mr_survey_claim(struct mr_survey *survey);

void mr_survey_free(struct mr_survey *survey);
