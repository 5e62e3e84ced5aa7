/* Whether a program can load the tracker. Any loader or interpreter that it names is the input too.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "support/fuzz.h"

static const char *input;

#define openat(folder, path, flags) ((void)(path), openat(folder, input, flags))
#define fstatat(folder, path, status, flags) ((void)(path), fstatat(folder, input, status, flags))
#define faccessat(folder, path, mode, flags) 0
#include "track/executable.c" /* NOLINT(bugprone-suspicious-include) */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input = fuzz_file(data, size);

    const enum mr_untracked_reason reason = mr_executable_check(fuzz_fd(data, size));
    const bool is_elf = size >= sizeof(mr_own_header) && memcmp(data, ELFMAG, SELFMAG) == 0;

    assert(reason != MR_UNTRACKED_PRIVILEGES && (is_elf || reason == MR_UNTRACKED_NONE));
    return 0;
}
