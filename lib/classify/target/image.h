/*
 * CRaC's criu maps the pages of a checkpoint from its image file, where others copy them. That cuts
 * a heap, a stack or a library's data into pieces, of which some are mappings of that file.
 */
#pragma once

#include "classify/classifier.h"
#include "proc/pages/remote.h"

/*
 * Replaces `view` by the mappings as they were before the checkpoint, for the classifiers. Its
 * names are those of `space`, and all that is in the image counts in its `rss`. Returns 1; 0 if
 * `space` maps no image and so is its own view; -ENOMEM.
 */
int mr_image_make_view(struct mr_space *view, const struct mr_space *space);

/*
 * A module's written data is in the image, so the view does not show where it lies in the module's
 * file. This sets `data` to the mapping that the loader made, and returns false for another module.
 */
bool mr_image_find_data(struct mr_classify_ctx *ctx, const struct mr_module *module,
                        struct mr_mapping *data);

/* The image file that was read last. Start it as MR_IMAGE_READER_NONE. */
struct mr_image_reader {
    uint64_t inode;
    int fd;
};

#define MR_IMAGE_READER_NONE ((struct mr_image_reader){.fd = -1})

/* As mr_remote_read(), but a page that the process has not touched yet is read from its image. */
int mr_image_read(struct mr_image_reader *reader, const struct mr_process *process,
                  struct mr_remote *remote, uint64_t address, void *bytes, size_t length);

void mr_image_reader_close(struct mr_image_reader *reader);
