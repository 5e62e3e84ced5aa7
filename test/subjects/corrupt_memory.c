/*
 * corrupt_memory PID SEED ONE-IN
 *
 * Ruins a stopped process: about one in ONE-IN of the words in its small writable mappings gets the
 * value of a word nearby, its own address, or noise. That makes wild pointers and cycles in
 * whatever tables it has. It prints how many words it changed.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    BLOCK_WORDS = 512,
    LARGEST_MAPPING = 16 << 20
};

static uint64_t next_random(uint64_t *state)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return *state >> 24;
}

static size_t corrupt_memory(int memory, uint64_t address, uint64_t *state, uint64_t one_in)
{
    uint64_t words[BLOCK_WORDS];
    size_t changed = 0;

    if (pread(memory, words, sizeof(words), (off_t)address) != sizeof(words))
        return 0;
    for (size_t i = 0; i < BLOCK_WORDS; i++) {
        if (words[i] == 0 || next_random(state) % one_in != 0)
            continue;

        const uint64_t choices[] = {words[next_random(state) % BLOCK_WORDS],
                                    address + (i - next_random(state) % 16) * sizeof(*words),
                                    *state};
        words[i] = choices[next_random(state) % 3];
        changed++;
    }
    return changed && pwrite(memory, words, sizeof(words), (off_t)address) > 0 ? changed : 0;
}

int main(int argc, char **argv)
{
    char path[64], line[4096];
    size_t changed = 0;

    if (argc != 4)
        return 2;
    uint64_t state = strtoull(argv[2], NULL, 10), one_in = strtoull(argv[3], NULL, 10);
    snprintf(path, sizeof(path), "/proc/%s/mem", argv[1]);
    int memory = open(path, O_RDWR | O_CLOEXEC);
    snprintf(path, sizeof(path), "/proc/%s/maps", argv[1]);
    FILE *maps = memory < 0 || one_in == 0 ? NULL : fopen(path, "re");
    if (!maps) {
        perror("corrupt_memory");
        return 1;
    }

    while (fgets(line, sizeof(line), maps)) {
        char *rest;
        uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);

        if (strncmp(rest, " rw", 3) != 0 || rest[4] != 'p' || end - start > LARGEST_MAPPING)
            continue;
        for (; start < end; start += BLOCK_WORDS * sizeof(uint64_t))
            changed += corrupt_memory(memory, start, &state, one_in);
    }
    fclose(maps);
    printf("%zu\n", changed);
    return changed == 0;
}
