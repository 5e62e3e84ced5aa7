/*
 * refuse FEATURE COMMAND...
 *
 * Runs the command as on a kernel that lacks one feature: a seccomp filter gives the error that
 * such a kernel gives. The filter lasts across exec and fork.
 */
#include "subject.h"

#include <linux/filter.h>
#include <linux/ioctl.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define PAGEMAP_SCAN_REQUEST _IOWR('f', 16, uint64_t[12])
#define LOW_HALF (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 4 : 0)

static const struct feature {
    const char *name;
    uint32_t call;
    uint32_t argument; /* the index of the one that must be `request` */
    uint32_t request;  /* or 0 for any */
    uint32_t error;
} features[] = {
    {"pagemap-scan", SYS_ioctl, 1, PAGEMAP_SCAN_REQUEST, ENOTTY},
    /* memrecorder then cannot test the kernel's RSS totals, and takes them to be summed lazily. */
    {"exact-totals", SYS_madvise, 2, MADV_NOHUGEPAGE, EPERM},
    {"process-madvise", SYS_process_madvise, 0, 0, ENOSYS},
    {"bind", SYS_bind, 0, 0, EPERM},             /* as a sandbox may */
    {"perf", SYS_perf_event_open, 0, 0, EACCES}, /* as kernel.perf_event_paranoid may */
    {"seccomp", SYS_seccomp, 0, 0, ENOSYS},
};

static void refuse(const struct feature *feature)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, feature->call, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
                 (uint32_t)(offsetof(struct seccomp_data, args) +
                            feature->argument * sizeof(uint64_t) + LOW_HALF)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, feature->request, 0, feature->request ? 1 : 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | feature->error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {.len = sizeof(filter) / sizeof(filter[0]), .filter = filter};

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0)
        err(1, "seccomp");

    /* Unfiltered, a first argument of -1 gives another error. */
    if (syscall(feature->call, -1, feature->request, feature->request, 0, 0) != -1 ||
        errno != (int)feature->error)
        errx(1, "the filter does not refuse %s", feature->name);
}

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > 2 && i < sizeof(features) / sizeof(features[0]); i++) {
        if (strcmp(argv[1], features[i].name) != 0)
            continue;
        refuse(&features[i]);
        execvp(argv[2], argv + 2);
        err(127, "%s", argv[2]);
    }
    errx(2, "usage: refuse pagemap-scan|process-madvise|bind|seccomp COMMAND...");
}
