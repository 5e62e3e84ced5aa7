/*
 * Containers are found by the paths of their cgroups, and named from the files that Docker,
 * containerd, CRI-O, Podman and the kubelet leave. No runtime is asked.
 */
#pragma once

#include "proc/cgroup/cgroup.h"

struct mr_containers {
    struct mr_cgroup_name *items;
    size_t count, capacity;
};

void mr_containers_free(struct mr_containers *containers);

/*
 * If the path leads into a container, cuts it after that container's cgroup, sets `id`, and returns
 * true. Of nested containers it takes the outermost.
 */
bool mr_container_in_path(struct mr_cgroup_name *name);

/* Replaces the list by the containers that have a cgroup, with only their paths and ids. */
int mr_containers_list(struct mr_containers *containers);

/* Fills in the names of the container with that id. Returns false if no file has them. */
bool mr_container_read_names(struct mr_cgroup_name *name);

/* Returns true for the container that only holds a pod's namespaces. Read its names first. */
bool mr_container_is_sandbox(const struct mr_cgroup_name *name);

/* Finds the cgroup of a container from the list, and gives it the container's names. */
int mr_container_open(struct mr_cgroup *cgroup, const struct mr_cgroup_name *name,
                      struct mr_error *error);

/* If the cgroup's path leads into a container, gives it that container's id and names. */
void mr_container_identify(struct mr_cgroup *cgroup);

/*
 * `typed` is a name, the start of an id, or NAMESPACE/POD[/CONTAINER]. A pod with several
 * containers gives the pod's cgroup. -ENOTUNIQ: the message lists the matches, one a line.
 */
int mr_container_find(struct mr_cgroup *cgroup, const char *typed, struct mr_error *error);
