/* /proc/kpageflags: what the kernel knows of a physical page. It is root's alone. */
#pragma once

#include <linux/kernel-page-flags.h>
#include <stdint.h>

/* A descriptor, or -errno. */
int mr_page_flags_open(void);

/* 1 if the frame has that KPF_* flag, 0 if not, or -errno. */
int mr_page_flags_test(int fd, uint64_t frame, unsigned flag);
