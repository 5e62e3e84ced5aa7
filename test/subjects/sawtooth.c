/*
 * sawtooth SIZE PERIOD-MS TEETH
 *
 * RSS climbs by SIZE over each period and then drops. At the end the program prints the area under
 * its own RSS, in byte-seconds. It takes that from the pages it has touched and the times at which
 * it did, so the figure holds however a busy machine delays it.
 */
#include "subject.h"

#define STEPS 200

static double area, last_seconds, last_bytes;

static void reach(size_t bytes)
{
    double now = now_seconds();

    area += (now - last_seconds) * (last_bytes + (double)bytes) / 2;
    last_seconds = now;
    last_bytes = (double)bytes;
}

static size_t resident_bytes(void)
{
    FILE *statm = fopen("/proc/self/statm", "re");
    char line[256];

    if (!statm || !fgets(line, sizeof(line), statm))
        err(1, "statm");
    fclose(statm);
    return strtoul(line + strcspn(line, " "), NULL, 10) * page_size();
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: sawtooth SIZE PERIOD-MS TEETH");

    size_t step = number(argv[1]) / STEPS / page_size() * page_size();
    double period = (double)number(argv[2]) / 1e3;
    char *memory = map_anonymous(step * STEPS);
    size_t base = resident_bytes();

    last_seconds = now_seconds();
    for (size_t teeth = number(argv[3]); teeth > 0; teeth--) {
        double start = now_seconds();

        for (size_t i = 1; i <= STEPS; i++) {
            touch(memory + (i - 1) * step, step);
            reach(base + i * step);
            sleep_until(start + period * (double)i / STEPS);
            reach(base + i * step);
        }
        /* Piece by piece: within one large call, RSS falls well before the call returns. */
        for (size_t i = STEPS; i-- > 0;) {
            madvise(memory + i * step, step, MADV_DONTNEED);
            reach(base + i * step);
        }
    }
    printf("area %.0f\n", area);
    return 0;
}
