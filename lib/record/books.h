/*
 * The accounts of a tree of tracked processes, summed by name. Its size depends on how many
 * libraries and call stacks there were, and not on how many processes.
 *
 *     read each book, begin, add each book, (ask, run the naming, learn), send
 */
#pragma once

#include "record/stream.h"
#include "track/naming.h"

struct mr_books;

/* One region's part. Zero it and set `file` and `pid` to start. */
struct mr_book {
    struct mr_region_file file;
    pid_t pid;

    /* The rest is private. */
    struct mr_region_state state;
    MR_REGION_TABLE(struct mr_book_module) modules;
    MR_REGION_TABLE(int) sites; /* each one's tally, or a negative number */
};

struct mr_books *mr_books_new(void); /* NULL when memory is out */
void mr_books_freep(struct mr_books **books);

/*
 * Reads the region, and warns of what is wrong with it. After a failure the book keeps the last
 * state that could be read. `process` may be NULL.
 */
void mr_books_read(struct mr_books *books, struct mr_book *book, const struct mr_process *process,
                   struct mr_stream *stream);

/* Keeps its totals and frees it. What it holds is kept too if it `exited`, and not after an exec.
 */
void mr_books_close(struct mr_books *books, struct mr_book *book, bool exited);
void mr_book_free(struct mr_book *book);

/* Starts a new sum, of the closed books. */
void mr_books_begin(struct mr_books *books);
void mr_books_add(struct mr_books *books, const struct mr_book *book);

/* Does a library hold clearly more than in any sum that was sent? */
bool mr_books_have_peak(const struct mr_books *books);

/* A site counts once it has a name. False if there is nothing to name. */
bool mr_books_ask(struct mr_books *books, struct mr_naming *naming);
void mr_books_learn(struct mr_books *books, const struct mr_naming *naming,
                    struct mr_stream *stream);

/* Sends the new origins and the sum. Nothing, if no region has been read yet. */
void mr_books_send(struct mr_books *books, struct mr_stream *stream);

int mr_books_failure(const struct mr_books *books); /* -ENOMEM if something is missing, or 0 */
