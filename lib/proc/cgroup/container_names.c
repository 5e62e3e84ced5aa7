/* Reads a container's names from the files of the kubelet and of the runtimes. */
#include "proc/cgroup/containers.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "proc/files.h"

#define JSON_BYTES_MAX (16 * MR_MIB)

#define SET(member, text) (void)snprintf(member, sizeof(member), "%s", text)

static cJSON *load_json(const char *path)
{
    MR_CLEANUP(mr_closep) int fd = mr_files_open_at(AT_FDCWD, path, MR_ANY_INODE);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0 || (uint64_t)status.st_size > JSON_BYTES_MAX)
        return NULL;

    MR_CLEANUP(mr_freep) char *text = malloc((size_t)status.st_size + 1);
    const ssize_t length = text ? read(fd, text, (size_t)status.st_size) : -1;

    return length > 0 ? cJSON_ParseWithLength(text, (size_t)length) : NULL;
}

static const char *get_text(const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, key)) ?: "";
}

/* The link's name is POD_NAMESPACE_CONTAINER-ID.log, and none of the three can hold a '_'. */
static void read_log_link(struct mr_cgroup_name *name, const char *path)
{
    char stem[NAME_MAX + 1], *rest = stem;

    SET(stem, mr_text_base_name(path));
    *strrchr(stem, '-') = '\0';

    const char *pod = strsep(&rest, "_"), *pod_namespace = strsep(&rest, "_");

    if (!rest)
        return;
    snprintf(name->pod, sizeof(name->pod), "%.253s", pod);
    snprintf(name->pod_namespace, sizeof(name->pod_namespace), "%.63s", pod_namespace);
    snprintf(name->container, sizeof(name->container), "%.127s", rest);
}

/* These are an OCI config's annotations, or Docker's labels. */
static void read_labels(struct mr_cgroup_name *name, const cJSON *labels)
{
    static const char *const keys[][3] = {
        {"io.kubernetes.cri.sandbox-namespace", "io.kubernetes.cri.sandbox-name",
         "io.kubernetes.cri.container-name"},
        {"io.kubernetes.pod.namespace", "io.kubernetes.pod.name", "io.kubernetes.container.name"},
        {"", "", "nerdctl/name"},
    };

    for (size_t i = 0; i < MR_COUNT_OF(keys) && !name->pod[0]; i++) {
        SET(name->pod_namespace, get_text(labels, keys[i][0]));
        SET(name->pod, get_text(labels, keys[i][1]));
        SET(name->container, get_text(labels, keys[i][2]));
    }
}

static void read_oci_config(struct mr_cgroup_name *name, const char *path)
{
    MR_CLEANUP(mr_json_freep) cJSON *root = load_json(path);

    read_labels(name, cJSON_GetObjectItem(root, "annotations"));
}

static void read_docker_config(struct mr_cgroup_name *name, const char *path)
{
    MR_CLEANUP(mr_json_freep) cJSON *root = load_json(path);

    read_labels(name, cJSON_GetObjectItem(cJSON_GetObjectItem(root, "Config"), "Labels"));
    if (!name->pod[0])
        SET(name->container, mr_text_base_name(get_text(root, "Name")));
}

static void read_podman_list(struct mr_cgroup_name *name, const char *path)
{
    MR_CLEANUP(mr_json_freep) cJSON *root = load_json(path);
    const cJSON *entry;

    cJSON_ArrayForEach(entry, root) {
        const cJSON *first = cJSON_GetArrayItem(cJSON_GetObjectItem(entry, "names"), 0);

        if (strcmp(get_text(entry, "id"), name->id) == 0)
            SET(name->container, cJSON_GetStringValue(first) ?: "");
    }
}

/* A pattern has the id between `before` and `after`, unless `after` is NULL. */
static const struct {
    const char *before, *after;
    void (*read)(struct mr_cgroup_name *name, const char *path);
} sources[] = {
    {"/var/log/containers/*-", ".log", read_log_link},
    {"/var/lib/docker/containers/", "/config.v2.json", read_docker_config},
    {"/run/containerd/io.containerd.runtime.v2.task/*/", "/config.json", read_oci_config},
    {"/run/containers/storage/*-containers/", "/userdata/config.json", read_oci_config},
    {"/var/lib/containers/storage/*-containers/*containers.json", NULL, read_podman_list},

    /* A user's own files come last, since they may say anything. */
    {"/home/*/.local/share/docker/containers/", "/config.v2.json", read_docker_config},
    {"/home/*/.local/share/containers/storage/*-containers/*containers.json", NULL,
     read_podman_list},
};

static bool is_named(const struct mr_cgroup_name *name)
{
    return name->container[0] || name->pod[0];
}

bool mr_container_read_names(struct mr_cgroup_name *name)
{
    for (size_t i = 0; i < MR_COUNT_OF(sources) && !is_named(name); i++) {
        const char *after = sources[i].after;
        char pattern[256];
        glob_t found;

        snprintf(pattern, sizeof(pattern), "%s%s%s", sources[i].before, after ? name->id : "",
                 after ?: "");
        if (glob(pattern, 0, NULL, &found) != 0) /* NOLINT(concurrency-mt-unsafe): no GLOB_TILDE */
            continue;
        for (size_t k = 0; k < found.gl_pathc && !is_named(name); k++)
            sources[i].read(name, found.gl_pathv[k]);
        globfree(&found);
    }
    return is_named(name);
}
