/* contract SCENARIO: runs it under the tracker, and says what was not as it should be. */
#include <unistd.h>

#include "../subject.h"
#include "books.h"

int main(int argc, char **argv)
{
    const struct scenario *const groups[] = {family, processes, tables};

    alarm(LIFETIME_SECONDS);
    region(); /* finding it allocates */
    for (size_t i = 0; argc == 2 && i < sizeof(groups) / sizeof(groups[0]); i++) {
        for (const struct scenario *scenario = groups[i]; scenario->name; scenario++) {
            if (strcmp(scenario->name, argv[1]) == 0) {
                scenario->run();
                printf("passed on %s\n", region()->header.allocator);
                return 0;
            }
        }
    }
    errx(2, "no such scenario");
}
