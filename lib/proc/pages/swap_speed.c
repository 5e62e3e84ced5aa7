#include "proc/pages/swap_speed.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/macros.h"
#include "proc/pages/swap_areas.h"

/* The timed pages lie further apart than swap's readahead, which is 8 pages by default. */
#define TIMINGS 9
#define PAGES_APART 10
#define PAGES ((size_t)TIMINGS * PAGES_APART)

#define WRITE_TIMEOUT (2 * MR_SECOND)

struct test_pages {
    unsigned char *start;
    size_t page_size, size;
};

static int compare_times(const void *left, const void *right)
{
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;

    return (a > b) - (a < b);
}

/* The first third, since on a busy host many of the times include a wait for the CPU. */
static int64_t typical_time(int64_t times[TIMINGS])
{
    qsort(times, TIMINGS, sizeof(*times), compare_times);
    return MR_MAX(times[TIMINGS / 3], 1);
}

static uint64_t next_random(uint64_t *state)
{
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return *state >> 24;
}

int64_t mr_device_read_time(int fd)
{
    const size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    const off_t pages = lseek(fd, 0, SEEK_END) / (off_t)page_size;
    MR_CLEANUP(mr_freep) void *page = aligned_alloc(page_size, page_size);
    uint64_t random = (uint64_t)mr_clock_now();
    int64_t times[TIMINGS];

    if (pages <= 0 || !page || fcntl(fd, F_SETFL, O_DIRECT) < 0)
        return 0;
    for (size_t i = 0; i < TIMINGS; i++) {
        const off_t offset = (off_t)(next_random(&random) % (uint64_t)pages * page_size);
        const int64_t start = mr_clock_now();
        const ssize_t got = pread(fd, page, page_size, offset);

        times[i] = mr_clock_now() - start;
        explicit_bzero(page, page_size); /* swap holds other programs' secrets */
        if (got < 0)
            return 0;
    }
    return typical_time(times);
}

/* Returns the read time of the swap area that is being filled, or 0 if we may not open it. */
static int64_t time_swap_area(void)
{
    struct mr_swap_areas areas;

    mr_swap_areas_read(&areas, "");

    const struct mr_swap_area *area = mr_swap_areas_next(&areas);
    MR_CLEANUP(mr_closep) int fd = area ? open(area->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;

    return fd < 0 ? 0 : mr_device_read_time(fd);
}

static long count_faults(void)
{
    struct rusage usage;

    return getrusage(RUSAGE_THREAD, &usage) < 0 ? 0 : usage.ru_minflt + usage.ru_majflt;
}

static void read_page(const struct test_pages *pages, size_t number)
{
    (void)*(volatile const unsigned char *)(pages->start + number * pages->page_size);
}

/* Reads or writes every page. Returns the CPU time of one fault, or 0 if most pages had none. */
static int64_t touch_pages(const struct test_pages *pages, bool writes)
{
    const long before = count_faults();
    const int64_t start = mr_clock_thread_cpu();

    for (size_t i = 0; i < PAGES; i++)
        if (writes)
            *(volatile unsigned char *)(pages->start + i * pages->page_size) = 1;
        else
            read_page(pages, i);

    const int64_t time = mr_clock_thread_cpu() - start;
    const long faults = count_faults() - before;

    return faults > (long)PAGES / 2 ? MR_MAX(time / faults, 1) : 0;
}

/* The pages compress to about a half, as a program's do. zram does not store a page of zeros. */
static void fill_pages(const struct test_pages *pages)
{
    uint64_t random = 0;

    for (size_t at = 0; at < pages->size; at++)
        pages->start[at] = at % 64 < 24 ? (unsigned char)next_random(&random) : 0;
}

/* Returns how many of the pages are still in RAM afterwards, mapped or not. */
static size_t page_out(const struct test_pages *pages)
{
    unsigned char in_ram[PAGES];
    size_t count = 0;

    if (madvise(pages->start, pages->size, MADV_PAGEOUT) < 0 ||
        mincore(pages->start, pages->size, in_ram) < 0)
        return PAGES;
    for (size_t i = 0; i < PAGES; i++)
        count += in_ram[i] & 1U;
    return count;
}

/* A page that has been written to swap leaves the swap cache when it is paged out again. */
static int move_to_swap(const struct test_pages *pages, struct mr_swap_speed *speed)
{
    const int64_t deadline = mr_clock_now() + WRITE_TIMEOUT;
    size_t in_ram = page_out(pages);
    const bool lingers = in_ram > PAGES / 2;

    for (int64_t pause = MR_MILLISECOND; in_ram > PAGES / 4; pause *= 2) {
        if (mr_clock_now() > deadline)
            return -ETIMEDOUT;
        nanosleep(&(struct timespec){.tv_nsec = MR_MIN(pause, MR_SECOND / 4)}, NULL);

        const int64_t fault = touch_pages(pages, false);

        /* In a later round, a page that is still being written stays mapped, and has no fault. */
        if (fault == 0 && lingers && pause == MR_MILLISECOND)
            return -ENOSPC;
        if (lingers && fault)
            speed->minor_fault = fault;
        speed->lingers = lingers;
        in_ram = page_out(pages);
    }
    return 0;
}

static int64_t time_major_fault(const struct test_pages *pages)
{
    int64_t times[TIMINGS];

    for (size_t i = 0; i < TIMINGS; i++) {
        const int64_t start = mr_clock_now();

        read_page(pages, i * PAGES_APART);
        times[i] = mr_clock_now() - start;
    }
    return typical_time(times);
}

int mr_swap_speed_measure(struct mr_swap_speed *speed)
{
    struct test_pages pages = {.page_size = (size_t)sysconf(_SC_PAGESIZE)};

    *speed = (struct mr_swap_speed){0};
    pages.size = PAGES * pages.page_size;
    pages.start =
        mmap(NULL, pages.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages.start == MAP_FAILED)
        return -errno;
    (void)madvise(pages.start, pages.size, MADV_NOHUGEPAGE);
    speed->minor_fault = touch_pages(&pages, true);
    fill_pages(&pages);

    const int result = move_to_swap(&pages, speed);

    if (result == 0) {
        /* A disk answers from its own cache for what was just written, so read elsewhere too. */
        const int64_t far_read = speed->lingers ? time_swap_area() : 0;
        const int64_t fault = time_major_fault(&pages);

        speed->major_fault = MR_MAX(fault, far_read);
    }
    munmap(pages.start, pages.size);
    return result;
}
