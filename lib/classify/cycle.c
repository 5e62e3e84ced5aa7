#include "classify/cycle.h"

bool mr_cycle_closes(struct mr_cycle *cycle, uint64_t node)
{
    if (node == cycle->mark)
        return true;
    cycle->steps++;
    if ((cycle->steps & (cycle->steps - 1)) == 0)
        cycle->mark = node;
    return false;
}
