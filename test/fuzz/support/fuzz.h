/* What the harnesses share. A broken invariant aborts, under libFuzzer and in a replay alike. */
#pragma once

#undef NDEBUG
#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/buffer.h"
#include "base/containers.h"
#include "base/error.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A terminated copy, for the caller to free. */
char *fuzz_text(const uint8_t *data, size_t size) __attribute__((returns_nonnull));

/* A file of these bytes, which lasts until the next call. Its descriptor and path never change. */
int fuzz_fd(const void *data, size_t size);
const char *fuzz_file(const void *data, size_t size);

/* One input may hold several files, with form feeds between. Gives the next one's path, or NULL. */
const char *fuzz_next_file(const uint8_t **data, size_t *size);
size_t fuzz_next_part(const uint8_t **data, size_t *size); /* skips it, and returns its length */

/*
 * One end of a socket pair, for the caller to close. It gives these bytes, `piece` at a read, and
 * then the end of the stream. It takes what is sent to it, until the next call.
 */
int fuzz_socket(const uint8_t *data, size_t size, size_t piece);
#define FUZZ_WHOLE 4096 /* the longest piece that a client reads at once */

/* Whether `result` is a success. A failure must have left its cause in `error`. */
bool fuzz_accepted(int result, const struct mr_error *error);
extern struct mr_error fuzz_refusal; /* the last such cause */

/* Output is valid UTF-8, without control characters. Both of these clear the buffer. */
void fuzz_check_text(struct mr_buffer *out);
void fuzz_check_json(struct mr_buffer *out);

/* Unless this is set, mr_rules_load() opens nothing, and makes up a rule for any "*.rules". */
extern bool fuzz_reads_rules;
