#include "model/category.h"

#include <errno.h>
#include <stddef.h>

#include "base/text.h"

const struct mr_category_info mr_categories[MR_CATEGORY_COUNT] = {
    [MR_HEAP] = {"heap", "the managed heap, as of Java, V8, Go, .NET or Ruby"},
    [MR_CODE_CACHE] = {"code_cache", "JIT-compiled code"},
    [MR_JIT_DATA] = {"jit_data", "the JIT's data caches, persistent and scratch memory"},
    [MR_CLASS_SEGMENTS] = {"class_segments", "class metadata"},
    [MR_SHARED_CLASSES] = {"shared_classes", "the shared class cache or the CDS archive"},
    [MR_GC_DATA] = {"gc_data", "card tables, mark bitmaps and the like"},
    [MR_RUNTIME_OTHER] = {"runtime_other", "the rest of the runtime's memory; wasm memory"},
    [MR_MALLOC_ARENAS] = {"malloc_arenas", "the allocator's arenas or segments"},
    [MR_MALLOC_LARGE] = {"malloc_large", "blocks that malloc mapped one by one"},
    [MR_THREAD_STACKS] = {"thread_stacks", "stacks, live or cached"},
    [MR_LIBRARIES] = {"libraries", "executables and shared objects, with data and bss"},
    [MR_MAPPED_FILES] = {"mapped_files", "other files"},
    [MR_SHARED_MEMORY] = {"shared_memory", "tmpfs, memfd, SysV and shared anonymous memory"},
    [MR_UNKNOWN] = {"unknown", "no evidence"},
};

int mr_category_find(const char *name)
{
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        if (mr_text_same_name(name, mr_categories[i].name))
            return i;
    }
    return -ENOENT;
}

const char *mr_evidence_name(enum mr_evidence evidence)
{
    static const char *const names[] = {
        [MR_EVIDENCE_NONE] = NULL,         [MR_EVIDENCE_SHAPE] = "shape",
        [MR_EVIDENCE_NAME] = "name",       [MR_EVIDENCE_HEADER] = "header",
        [MR_EVIDENCE_RUNTIME] = "runtime", [MR_EVIDENCE_RULE] = "rule",
    };

    return names[evidence];
}

static const char *const runtime_names[MR_RUNTIME_COUNT] = {
    [MR_RUNTIME_NATIVE] = "native",   [MR_RUNTIME_CPYTHON] = "cpython", [MR_RUNTIME_RUBY] = "ruby",
    [MR_RUNTIME_GO] = "go",           [MR_RUNTIME_DOTNET] = "dotnet",   [MR_RUNTIME_V8] = "v8",
    [MR_RUNTIME_HOTSPOT] = "hotspot", [MR_RUNTIME_OPENJ9] = "openj9",
};

const char *mr_runtime_name(enum mr_runtime runtime)
{
    return runtime_names[runtime];
}

enum mr_runtime mr_runtime_find(const char *name)
{
    for (enum mr_runtime i = MR_RUNTIME_NATIVE; i < MR_RUNTIME_COUNT; i++) {
        if (mr_text_same_name(name, runtime_names[i]))
            return i;
    }
    return MR_RUNTIME_UNSEEN;
}

void mr_category_rank(enum mr_category order[MR_CATEGORY_COUNT],
                      const uint64_t sizes[MR_CATEGORY_COUNT])
{
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++) {
        size_t at = i;

        for (; at > 0 && sizes[order[at - 1]] < sizes[i]; at--)
            order[at] = order[at - 1];
        order[at] = (enum mr_category)i;
    }
}
