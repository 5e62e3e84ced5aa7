/* contract SCENARIO: runs the scenario, and fails with the first check that does not hold. */
#include <unistd.h>

#include "../subject.h"
#include "counts.h"

int main(int argc, char **argv)
{
    const struct scenario *const groups[] = {family, processes, tables};

    alarm(LIFETIME_SECONDS);
    counts_file(); /* The first call allocates, which no scenario should see. */
    for (size_t i = 0; argc == 2 && i < sizeof(groups) / sizeof(groups[0]); i++) {
        for (const struct scenario *scenario = groups[i]; scenario->name; scenario++) {
            if (strcmp(scenario->name, argv[1]) == 0) {
                scenario->run();
                printf("passed on %s\n", counts_file()->header.allocator);
                return 0;
            }
        }
    }
    errx(2, "no such scenario");
}
