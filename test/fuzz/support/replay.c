/* HARNESS FILE...: stands in for libFuzzer, so that any compiler can run the saved inputs. */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "fuzz.h"

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: %s FILE...", argv[0]);
    for (int i = 1; i < argc; i++) {
        MR_CLEANUP(mr_closep) int fd = open(argv[i], O_RDONLY | O_CLOEXEC);
        struct stat status;

        if (fd < 0 || fstat(fd, &status) < 0)
            err(2, "%s", argv[i]);

        /* Of just that size, so that a sanitizer sees any read past it. */
        MR_CLEANUP(mr_freep) uint8_t *data = malloc((size_t)status.st_size);
        if (!data || read(fd, data, (size_t)status.st_size) != status.st_size)
            err(2, "%s", argv[i]);
        dprintf(STDOUT_FILENO, "%s\n", argv[i]);
        fuzz_refusal.message[0] = '\0';
        LLVMFuzzerTestOneInput(data, (size_t)status.st_size);

        /* A seed that a parser has come to refuse would test nothing but that. */
        if (fuzz_refusal.message[0] && !strstr(argv[i], "/refused-"))
            errx(1, "%s is refused: %s", argv[i], fuzz_refusal.message);
    }
    return 0;
}
