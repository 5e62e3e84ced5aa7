/*
 * Node's inspector. The input is its response to /json/list, a form feed, and then all that it
 * sends on the second connection: the upgrade and the WebSocket's frames.
 */
#include "attach/inspector.h"

#include <sys/socket.h>

#include "attach/collect.h"
#include "support/fuzz.h"

static struct {
    const uint8_t *data;
    size_t size, piece;
    unsigned connections;
} node;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(mr_inspector_find_port) __wrap_mr_inspector_find_port;
int __wrap_connect(int fd, const struct sockaddr *address, socklen_t size);

int __wrap_mr_inspector_find_port(struct mr_inspector *inspector, const struct mr_process *process,
                                  struct mr_error *error)
{
    (void)process, (void)error;
    inspector->was_opened = true;
    return 1;
}

/* Nothing connects to the port: the socket is replaced by one of a pair. */
int __wrap_connect(int fd, const struct sockaddr *address, socklen_t size)
{
    const uint8_t *list = node.data;
    MR_CLEANUP(mr_closep)
    int end = node.connections++ == 0
                  ? fuzz_socket(list, fuzz_next_part(&node.data, &node.size), FUZZ_WHOLE)
                  : fuzz_socket(node.data, node.size, node.piece);

    (void)address, (void)size;
    assert(node.connections <= 2 && dup2(end, fd) == fd);
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static int collect(const uint8_t *data, size_t size, size_t piece)
{
    struct mr_error error = {0};

    node = (__typeof__(node)){data, size, piece, 0};

    const int result = mr_node_collect(NULL, (struct mr_deadline){.at = INT64_MAX}, &error);

    fuzz_accepted(result, &error);
    return result;
}

/* How the frames are cut up must not matter. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    assert(collect(data, size, FUZZ_WHOLE) == collect(data, size, 1 + size % 7));
    return 0;
}
