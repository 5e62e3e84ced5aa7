#include "classify/table.h"

/* Runtimes come first: their memory is also a file's or malloc's. */
const struct mr_classifier *const mr_classifiers[] = {
    &mr_tracker_classifier,      /* ours, which is no part of the program */
    &mr_hotspot_classifier,      /* the runtimes exclude each other */
    &mr_openj9_classifier,       /* from its own lists */
    &mr_javacore_classifier,     /* if those cannot be read */
    &mr_openj9_shape_classifier, /* likewise, and for what a javacore leaves */
    &mr_v8_classifier,           /* by its aligned chunks */
    &mr_names_classifier,        /* before any search or guess */
    &mr_stacks_classifier,       /* a program may put a stack in its bss or in a malloc block */
    &mr_files_classifier,        /* before glibc, as the kernel may merge a bss into [heap] */
    &mr_allocators_classifier,   /* before glibc, which takes [heap] */
    &mr_glibc_classifier,        /* takes what is left of [heap] */
    &mr_unread_heaps_classifier, /* claims nothing */
};

const size_t mr_classifier_count = MR_COUNT_OF(mr_classifiers);
