/*
 * What names a container. The input is its cgroup's path, a form feed, and then a state file, which
 * is read as that of each runtime.
 */
#include "proc/cgroup/container_names.c" /* NOLINT(bugprone-suspicious-include) */
#include "support/fuzz.h"

#define IS_TERMINATED(text) (memchr(text, '\0', sizeof(text)) != NULL)

static void find_id(struct mr_cgroup_name *name)
{
    const struct mr_cgroup_name whole = *name;

    if (!mr_container_in_path(name)) {
        assert(!name->id[0] && strcmp(name->path, whole.path) == 0);
        return;
    }

    struct mr_cgroup_name again = *name;

    /* The id goes into a pattern for glob(). */
    assert(strspn(name->id, "0123456789abcdef") == sizeof(name->id) - 1);
    assert(mr_text_starts_with(whole.path, name->path));
    assert(strstr(mr_text_base_name(name->path), name->id));
    assert(mr_container_in_path(&again) && strcmp(again.path, name->path) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *path = data;
    const size_t length = fuzz_next_part(&data, &size);
    struct mr_cgroup_name found = {0};
    char link[NAME_MAX + 1];

    memcpy(found.path, path, MR_MIN(length, sizeof(found.path) - 1));
    find_id(&found);

    /* Of the kubelet's link, only the name is read. */
    snprintf(link, sizeof(link), "%.*s-%s.log", (int)MR_MIN(size, 180), data, found.id);
    for (size_t i = 0; i < MR_COUNT_OF(sources); i++) {
        struct mr_cgroup_name name = found;

        sources[i].read(&name, sources[i].read == read_log_link ? link : fuzz_file(data, size));
        assert(IS_TERMINATED(name.container) && IS_TERMINATED(name.pod) &&
               IS_TERMINATED(name.pod_namespace));
        assert(strcmp(name.id, found.id) == 0 && (!name.id[0] || mr_cgroup_title(&name).text[0]));
    }
    return 0;
}
