/*
 * Metaspace and class space. Local symbols lead to the VM's lists of VirtualSpaceNode. A stripped
 * VM has none, so there the loaded classes show where its metaspace is.
 */
#include "classify/hotspot/hotspot.h"

#define NODES_MAX 16384    /* 32 GiB of Java 8's nodes */
#define CLASSES_MAX 500000 /* with their loaders */

/* Metaspace is made of aligned root chunks: 4 MiB in Java 17, and a multiple of that since. */
#define ROOT_CHUNK_BYTES (4 * MR_MIB)

/* Offsets in words. VMStructs lacks these classes, so each node is checked against the mappings. */
enum {
    CONTEXT_LIST = 1,
    CONTEXT_USED_WORDS = 3,
    CONTEXT_LIST_FIRST_NODE = 2,
    NODE_NEXT = 0,
    NODE_BASE_IN_8 = 3, /* the size follows the base */
    NODE_BASE_IN_11 = 2,
    NODE_BASE_IN_17 = 1,
    NODE_WORDS = 5,
};

/* Up to Java 15 a symbol points to a list. From 16 it points to a context, which has the list. */
static const struct root {
    enum mr_hotspot_symbol symbol;
    bool is_context;
    const char *label;
} roots[] = {
    {MR_HS_SPACE_LIST, false, "metaspace"},
    {MR_HS_CLASS_SPACE_LIST, false, "class space"},
    {MR_HS_NONCLASS_CONTEXT, true, "metaspace"},
    {MR_HS_CLASS_CONTEXT, true, "class space"},
};

/* A null pointer gives 0: a VM without compressed class pointers has no class space. */
static uint64_t read_member(struct mr_vm_reader *reader, uint64_t pointer, uint64_t word)
{
    return pointer == 0 ? 0 : mr_vm_word_at(reader, pointer + word * sizeof(uint64_t));
}

static struct mr_span span_of_node(const struct mr_space *space, const struct root *root,
                                   const uint64_t *node)
{
    size_t base = root->is_context ? NODE_BASE_IN_17 : NODE_BASE_IN_11;

    /* Where Java 11 has the base, Java 8 has a count of words. */
    if (!root->is_context && !mr_space_find(space, node[base]))
        base = NODE_BASE_IN_8;
    if ((node[base] | node[base + 1]) % space->page_size != 0)
        return (struct mr_span){0};
    return (struct mr_span){node[base], node[base] + node[base + 1]};
}

static void add_nodes(struct mr_vm_reader *reader, const struct root *root, uint64_t symbol,
                      struct mr_claims *nodes)
{
    struct mr_list_walk list = {.limit = NODES_MAX};
    uint64_t at = read_member(reader, symbol, 0), node[NODE_WORDS];

    at = root->is_context
             ? read_member(reader, read_member(reader, at, CONTEXT_LIST), CONTEXT_LIST_FIRST_NODE)
             : read_member(reader, at, 0);
    for (; mr_list_walk_next(&list, at); at = node[NODE_NEXT]) {
        mr_vm_bytes_at(reader, at, node, sizeof(node));
        /* A node that is newer than our smaps is not mapped in it, and has nothing to claim. */
        mr_vm_add_range(reader, nodes, span_of_node(reader->ctx->space, root, node),
                        MR_CLASS_SEGMENTS, root->label);
    }
    reader->failed |= list.broken;
}

void mr_hotspot_list_metaspace(struct mr_classify_ctx *ctx, struct mr_hotspot *vm)
{
    struct mr_vm_reader reader = {.ctx = ctx, .history = &vm->metaspace_history};
    struct mr_claims nodes = {0};

    vm->is_stripped = true;
    for (const struct root *root = roots; root < roots + MR_COUNT_OF(roots); root++) {
        vm->is_stripped &= vm->symbols[root->symbol].address == 0;
        add_nodes(&reader, root, vm->symbols[root->symbol].address, &nodes);
    }
    /* If the lists do not exist yet or made no sense, the last good ones stay. */
    if (!reader.failed && nodes.count > 0)
        mr_claims_swap(&vm->metaspace, &nodes);
    mr_vm_history_end(reader.history, !reader.failed);
    free(nodes.items);
}

uint64_t mr_hotspot_metaspace_used(struct mr_classify_ctx *ctx, const struct mr_hotspot *vm)
{
    struct mr_vm_reader reader = {.ctx = ctx};
    uint64_t words = 0;
    bool has_counters = false;

    /* Up to Java 23 there are static counters. The first two are arrays over both spaces. */
    for (size_t i = MR_HS_AUX_USED_WORDS; i <= MR_HS_NONCLASS_USED_WORDS; i++) {
        const struct mr_elf_symbol *counter = &vm->symbols[i];

        for (uint64_t at = 0; at < MR_MIN(counter->size, 2 * sizeof(words)); at += sizeof(words))
            words += mr_vm_word_at(&reader, counter->address + at);
        has_counters |= counter->address != 0;
    }
    for (size_t i = MR_HS_NONCLASS_CONTEXT; i <= MR_HS_CLASS_CONTEXT && !has_counters; i++)
        words += read_member(&reader, read_member(&reader, vm->symbols[i].address, 0),
                             CONTEXT_USED_WORDS);

    /* In a layout that we do not know, that word is more likely a pointer. */
    return reader.failed || words > UINT32_MAX ? 0 : words * sizeof(words);
}

/* The claim is resolved at once, so that the next pointer into this chunk finds it taken. */
static void claim_root_chunk(struct mr_classify_ctx *ctx, struct mr_hotspot *vm, uint64_t pointer)
{
    const struct mr_mapping *mapping = mr_space_find(ctx->space, pointer);
    const uint64_t start = pointer & -ROOT_CHUNK_BYTES;
    const struct mr_claim chunk = {
        {start, start + ROOT_CHUNK_BYTES}, MR_CLASS_SEGMENTS, MR_EVIDENCE_RUNTIME, "metaspace"};

    if (mapping && mr_mapping_is_anonymous(mapping) && mr_is_unclaimed(ctx, pointer) &&
        mr_claims_add(&vm->metaspace, ctx->space, chunk)) {
        mr_claim(ctx, chunk.span, chunk.category, chunk.evidence, chunk.label);
        mr_resolve_claims(ctx);
    }
}

/* The reader is a copy, so that a loader that is being unloaded spoils only its own part. */
static uint64_t visit_classes(struct mr_vm_reader reader, struct mr_hotspot *vm, uint64_t loader,
                              uint64_t limit)
{
    struct mr_list_walk list = {.limit = limit};

    for (uint64_t klass = mr_vm_word(&reader, loader, MR_HS_LOADER_KLASSES);
         mr_list_walk_next(&list, klass); klass = mr_vm_word(&reader, klass, MR_HS_KLASS_NEXT)) {
        /* An array's class has neither constants nor methods. */
        if (mr_vm_int(&reader, klass, MR_HS_KLASS_LAYOUT) <= 0)
            continue;
        claim_root_chunk(reader.ctx, vm, klass);
        claim_root_chunk(reader.ctx, vm, mr_vm_word(&reader, klass, MR_HS_KLASS_CONSTANTS));
        claim_root_chunk(reader.ctx, vm, mr_vm_word(&reader, klass, MR_HS_KLASS_METHODS));
    }
    return list.count;
}

void mr_hotspot_claim_class_chunks(struct mr_vm_reader reader, struct mr_hotspot *vm)
{
    struct mr_list_walk loaders = {.limit = CLASSES_MAX};

    /* Older VMs lack this field, and their metaspace has no aligned chunks. */
    if (!vm->fields[MR_HS_SHARED_BASE].found)
        return;
    for (uint64_t loader = mr_vm_word(&reader, 0, MR_HS_FIRST_LOADER);
         mr_list_walk_next(&loaders, loader);
         loader = mr_vm_word(&reader, loader, MR_HS_LOADER_NEXT))
        loaders.limit -= visit_classes(reader, vm, loader, loaders.limit - loaders.count);
}
