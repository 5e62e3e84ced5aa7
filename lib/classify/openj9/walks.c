#include "classify/openj9/walks.h"

enum {
    MAX_ITEMS = 1 << 20
};

bool mr_j9_add(struct mr_j9_walk *walk, struct mr_span span, enum mr_category category,
               const char *label)
{
    return !walk->chain.failed &&
           mr_areas_add(walk->areas, walk->chain.scene->space,
                        (struct mr_area){span, category, MR_EVIDENCE_RUNTIME, label});
}

bool mr_j9_step(struct mr_j9_walk *walk, struct mr_cycle *cycle, uint64_t item)
{
    if (item == 0 || walk->chain.failed)
        return false;
    walk->reads++;
    walk->chain.failed = mr_cycle_closes(cycle, item) || cycle->steps > MAX_ITEMS;
    return !walk->chain.failed;
}

uint64_t mr_j9_port_globals(struct mr_chain *chain, uint64_t vm)
{
    uint64_t port = mr_chain_word(chain, vm, MR_J9_VM_PORT_LIBRARY);

    return mr_chain_word(chain, mr_chain_address(chain, port, MR_J9_PORT_OMR), MR_J9_PORT_GLOBALS);
}
