/*
 * Walks over a running OpenJ9's structures. Each appends what it finds to `areas`. False means that
 * it could not finish, because the VM changed a list under it or a page is not resident; something
 * that the VM does not have is no failure.
 */
#pragma once

#include "classify/cycle.h"
#include "classify/openj9/ddr.h"
#include "classify/openj9/segment.h"

struct mr_j9_walk {
    struct mr_chain chain;
    uint64_t vm;
    struct mr_areas *areas;
    size_t reads;
    uint64_t mapped_bytes; /* of the areas, those that the VM counts and did not take from malloc */
};

/* gc.c */
bool mr_j9_walk_heap(struct mr_j9_walk *walk);
bool mr_j9_walk_gc_tables(struct mr_j9_walk *walk);

/* lists.c */
bool mr_j9_walk_shared_caches(struct mr_j9_walk *walk);
bool mr_j9_walk_code_cache(struct mr_j9_walk *walk);
bool mr_j9_walk_data_cache(struct mr_j9_walk *walk);
bool mr_j9_walk_internal_segments(struct mr_j9_walk *walk);
bool mr_j9_walk_class_segments(struct mr_j9_walk *walk);
bool mr_j9_walk_java_stacks(struct mr_j9_walk *walk);
bool mr_j9_walk_low_heaps(struct mr_j9_walk *walk);

/* Differs whenever a class segment has come or gone. */
uint64_t mr_j9_class_segments_stamp(struct mr_chain chain, uint64_t vm);

/* The port library's OMRPortLibraryGlobalData. */
uint64_t mr_j9_port_globals(struct mr_chain *chain, uint64_t vm);

/* False, and nothing is added, if the walk has failed or the span is not mapped. */
bool mr_j9_add(struct mr_j9_walk *walk, struct mr_span span, enum mr_category category,
               const char *label);

/* False at a list's end. It fails one that has a cycle, or more items than any VM. */
bool mr_j9_step(struct mr_j9_walk *walk, struct mr_cycle *cycle, uint64_t item);
