#include "sample/restore.h"

#include <string.h>

#include "base/containers.h"
#include "base/units.h"

bool mr_is_criu_name(const char *name)
{
    /* criu-ns restores into a new pid namespace, and CRaC runs criu through criuengine. */
    return strcmp(name, "criu") == 0 || strcmp(name, "criu-ns") == 0 ||
           strcmp(name, "criuengine") == 0;
}

static bool may_be_restoring(const struct mr_tree *tree)
{
    MR_FOR_EACH(member, &tree->members)
        if (!(*member)->excluded &&
            ((*member)->role == MR_ROLE_CRIU || mr_is_criu_name((*member)->status.name)))
            return true;
    return tree->restore.is_under_way;
}

static enum mr_restore_role role_of_pid(const struct mr_tree *tree, pid_t pid)
{
    const struct mr_member *member = mr_tree_find(tree, pid);

    return member ? member->role : MR_ROLE_NONE;
}

/* An exec clears the flag of a fork before it sets the name, so the name is read first. */
static bool read_identity(const struct mr_member *member, char name[MR_NAME_BYTES],
                          struct mr_stat *stat)
{
    return member->held && !member->excluded && member->role != MR_ROLE_RESTORED &&
           mr_process_read_name(&member->process, member->process.pid, name) &&
           mr_stat_read(&member->process, stat) == 0;
}

/* Returns whether the member is a criu that has not been excluded, and no fork of one. */
static bool mark_criu(struct mr_member *member)
{
    char name[MR_NAME_BYTES];
    struct mr_stat stat;

    if (!read_identity(member, name, &stat))
        return false;

    const bool is_fork = stat.flags & MR_TASK_FORKED_NO_EXEC;

    /* This may be an action script, but also a restored process that has called exec at once. */
    if (member->role == MR_ROLE_CRIU_FORK && !is_fork)
        member->role = MR_ROLE_NONE;
    if (member->role == MR_ROLE_NONE && mr_is_criu_name(name))
        member->role = is_fork && !member->counted ? MR_ROLE_CRIU_FORK : MR_ROLE_CRIU;
    return member->role == MR_ROLE_CRIU && !is_fork;
}

/*
 * A short restore may be over before its fork is first seen. The process then shows by a name that
 * no exec gave it. Its parent is criu, or with --restore-detached or --restore-sibling another.
 */
static bool is_restored(const struct mr_tree *tree, const struct mr_member *member,
                        pid_t *parent_pid)
{
    char name[MR_NAME_BYTES];
    struct mr_status parent;
    struct mr_stat stat;

    if (member->role == MR_ROLE_CRIU || !read_identity(member, name, &stat) ||
        !(stat.flags & MR_TASK_FORKED_NO_EXEC) || mr_is_criu_name(name))
        return false;
    *parent_pid = stat.ppid;
    if (member->role == MR_ROLE_CRIU_FORK)
        return true;
    if (member->counted && role_of_pid(tree, stat.ppid) != MR_ROLE_CRIU)
        return false;

    /* With --restore-detached criu may be exiting now. It then has a name, but no memory. */
    (void)mr_status_peek(stat.ppid, &parent);
    return parent.name[0] != '\0' && strcmp(parent.name, name) != 0;
}

void mr_restore_update(struct mr_tree *tree)
{
    struct mr_restore *restore = &tree->restore;
    bool has_criu = false;

    if (!may_be_restoring(tree))
        return;
    MR_FOR_EACH(member, &tree->members)
        has_criu |= mark_criu(*member);
    MR_FOR_EACH(item, &tree->members) {
        struct mr_member *member = *item;
        pid_t parent;

        if (is_restored(tree, member, &parent)) {
            const enum mr_restore_role above = role_of_pid(tree, parent);

            member->role = MR_ROLE_RESTORED;
            if (!restore->program && above != MR_ROLE_RESTORED && above != MR_ROLE_CRIU_FORK)
                restore->program = mr_member_retain(member);
        } else if (member->role == MR_ROLE_CRIU_FORK && !has_criu && !restore->is_under_way &&
                   !restore->program) {
            member->role = MR_ROLE_CRIU; /* it is a daemon, such as `criu service` */
        }
    }
    restore->is_under_way = has_criu;
}

bool mr_restore_needs_search(const struct mr_process *process, uint64_t *searched_break)
{
    struct mr_stat stat;

    if (mr_stat_read(process, &stat) < 0 || stat.break_start == *searched_break)
        return false;
    *searched_break = stat.break_start;
    return true;
}

void mr_restore_warn_of_image(struct mr_warnings *warnings, const struct mr_space *space,
                              bool is_restored)
{
    const char *path = NULL;
    uint64_t bytes = 0;
    bool is_lazy = false;

    MR_FOR_EACH(mapping, space) {
        is_lazy |= is_restored && (mapping->flags & MR_MAP_USERFAULT);
        if (mapping->flags & MR_MAP_IMAGE) {
            path = mapping->name;
            bytes += mapping->end - mapping->start;
        }
    }
    if (path)
        mr_warnings_add(warnings, "checkpoint_image",
                        "%s of memory is mapped from the checkpoint image %.200s. A lower "
                        "anon_swap or RSS is then no saving: anon_swap lacks image_mapped, both "
                        "lack image_cached, and the rest is read from disk when it is touched",
                        mr_units_size(bytes).text, path);
    if (is_lazy)
        mr_warnings_add(warnings, "lazy_restore",
                        "the restored program gets its pages through userfaultfd, as with criu's "
                        "--lazy-pages. Those that are still in the image are in no figure, so a "
                        "lower footprint is no saving");
}
