#include "leaks/windows.h"

#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/containers.h"
#include "base/io.h"

/*
 * A window that opens between two bursts of calls sees only the start of the next. So windows cost
 * anything from the first of these to the second, which is also the longest that a thread is slow.
 */
#define COST_MIN MR_MILLISECOND
#define COST_MAX (32 * MR_MILLISECOND)
#define WINDOWS_MIN 16 /* in a run */

/* What was saved before there was a suspect is spent at no more than this many times the share. */
#define CATCH_UP 3

#define THREADS_MAX 16 /* in one window */
#define OPEN_TIME_MAX (250 * MR_MILLISECOND)
#define HITS_TO_WAKE 16
#define HITS_TO_SET_UP 8 /* what it costs a running thread to get breakpoints and lose them */

/*
 * So that all of a burst is seen, half of the windows have pauses, from a sleep's shortest to this.
 */
#define PAUSE_MAX (2 * MR_MILLISECOND)
#define PAUSE_HALVINGS 8
#define HITS_TO_PAUSE 32

/*
 * Breakpoints cost time without any hit. While a word is watched, x86-64 runs `rep movs` and `rep
 * stos` up to 40 times slower, so all of a thread's time counts as lost. A loop that shares a cache
 * line with a breakpoint takes up to half as long again, which is a third of its time.
 */
#define HOT_CODE_DIVISOR 3

/* A wake-up reaches us within about one hit's time, and the switch takes as long again. */
#define PREEMPTION_HITS 4

struct mr_window_thread {
    pid_t tid;
    uint64_t run_time;
    int64_t seen_running; /* the time, plus a little at random */
};

struct open_thread {
    struct mr_breakpoints breakpoints;
    uint64_t hits, pauses;
    uint64_t hits_at_pause;
    int64_t idle_cost;
    int64_t stopped_at; /* or 0 */
};

struct open_window {
    struct mr_windows *windows;
    struct mr_window *window;
    struct open_thread threads[THREADS_MAX];
    struct pollfd fds[THREADS_MAX];
    size_t count, running;
    int64_t opened_at;
    uint32_t hits_max;
    bool has_pauses;
    int64_t waiting_time; /* of threads that we have preempted */
};

static void draw_next_cost(struct mr_windows *windows)
{
    const double share = (double)rand_r(&windows->seed) / RAND_MAX;

    /* Each doubling of the cost is half as likely, and so gets the same part of the budget. */
    windows->next_cost =
        (int64_t)(COST_MIN / (1 - share * (1 - COST_MIN / (double)windows->cost_max)));
}

int mr_windows_start(struct mr_windows *windows, const struct mr_process *process, int64_t start,
                     int64_t duration, uint32_t stack_bytes)
{
    const int64_t hit_time = mr_breakpoints_measure(stack_bytes);
    const int64_t part = (int64_t)(MR_WINDOWS_SHARE * (double)duration) / WINDOWS_MIN;

    if (hit_time < 0)
        return (int)hit_time;
    windows->hit_time = hit_time;
    windows->process = process;
    windows->saved = (struct mr_token_bucket){MR_WINDOWS_SHARE, INFINITY, .time = start};
    windows->pace = (struct mr_token_bucket){CATCH_UP * MR_WINDOWS_SHARE, COST_MAX, .time = start};
    windows->cost_max = MR_MAX(MR_MIN(part, COST_MAX), COST_MIN);
    windows->seed = (unsigned)start;
    windows->cpu = -1;
    draw_next_cost(windows);
    return 0;
}

void mr_windows_free(struct mr_windows *windows)
{
    free(windows->threads.items);
}

static int64_t time_to_afford(struct mr_token_bucket bucket, int64_t cost)
{
    bucket.tokens -= (double)cost;
    return mr_token_bucket_ready_at(&bucket);
}

int64_t mr_windows_ready_at(const struct mr_windows *windows)
{
    const int64_t saved = time_to_afford(windows->saved, windows->next_cost);
    const int64_t paced = time_to_afford(windows->pace, windows->next_cost);

    return MR_MAX(saved, paced);
}

static int compare_by_tid(const void *left, const void *right)
{
    const struct mr_window_thread *a = left, *b = right;

    return (a->tid > b->tid) - (a->tid < b->tid);
}

static int compare_by_recency(const void *left, const void *right)
{
    const struct mr_window_thread *a = left, *b = right;

    return (a->seen_running < b->seen_running) - (a->seen_running > b->seen_running);
}

struct listing {
    struct mr_windows *windows;
    struct mr_window_threads threads;
    int64_t time;
};

/* A kernel without schedstat makes every thread look busy. */
static int list_thread(void *context, pid_t tid)
{
    struct listing *listing = context;
    struct mr_windows *windows = listing->windows;
    struct mr_window_thread *thread = MR_PUSH(&listing->threads);
    char path[64], text[96];

    if (!thread)
        return -ENOMEM;
    (void)snprintf(path, sizeof(path), "task/%d/schedstat", (int)tid);
    *thread = (struct mr_window_thread){
        tid,
        mr_io_read_file(windows->process->dir_fd, path, text, sizeof(text)) > 0
            ? strtoull(text, NULL, 10)
            : 0,
        listing->time + rand_r(&windows->seed) % MR_MICROSECOND,
    };

    const struct mr_window_thread *known =
        windows->threads.count > 0 ? bsearch(thread, windows->threads.items, windows->threads.count,
                                             sizeof(*thread), compare_by_tid)
                                   : NULL;

    if (known && known->run_time == thread->run_time && thread->run_time > 0)
        thread->seen_running = known->seen_running;
    return 0;
}

/* Takes the threads that ran last, and at random among those that ran since the last window. */
static int open_threads(struct open_window *open, const struct mr_breakpoint_request *request)
{
    struct mr_windows *windows = open->windows;
    struct listing listing = {windows, .time = mr_clock_now()};
    int result = mr_process_each_thread(windows->process, list_thread, &listing);

    free(windows->threads.items);
    windows->threads = listing.threads;
    if (result < 0 || listing.threads.count == 0)
        return result ?: -ESRCH;
    MR_SORT(&listing.threads, compare_by_recency);
    for (size_t i = 0; i < MR_MIN(listing.threads.count, THREADS_MAX); i++) {
        const struct mr_window_thread *thread = &listing.threads.items[i];
        struct mr_breakpoints *breakpoints = &open->threads[open->count].breakpoints;
        const int opened = mr_breakpoints_open(breakpoints, thread->tid, request);

        result = opened == 0 || opened == -ESRCH ? result : opened;
        if (opened < 0)
            continue;
        open->fds[open->count++] = (struct pollfd){breakpoints->fds[0], POLLIN, 0};
        open->running += thread->seen_running >= listing.time;
    }
    MR_SORT(&listing.threads, compare_by_tid);
    return open->count > 0 ? 0 : result;
}

static int64_t cost_of_thread(const struct mr_windows *windows, const struct open_thread *thread)
{
    return (int64_t)(thread->hits + thread->breakpoints.switches +
                     thread->pauses * HITS_TO_SET_UP) *
               windows->hit_time +
           thread->idle_cost;
}

static void update_idle_cost(const struct mr_window *window, struct open_thread *thread)
{
    if (window->request.are_data || window->is_in_hot_code)
        thread->idle_cost = mr_breakpoints_run_time(&thread->breakpoints) /
                            (window->request.are_data ? 1 : HOT_CODE_DIVISOR);
}

static int64_t cost_so_far(const struct open_window *open)
{
    int64_t cost = (int64_t)open->running * HITS_TO_SET_UP * open->windows->hit_time;

    for (size_t i = 0; i < open->count; i++)
        cost += cost_of_thread(open->windows, &open->threads[i]);
    return cost + open->waiting_time;
}

static void move_to_cpu(int cpu)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    if (cpu >= 0 && cpu < CPU_SETSIZE && cpu != sched_getcpu()) {
        CPU_SET((size_t)cpu, &set);
        sched_setaffinity(0, sizeof(set), &set);
    }
}

bool mr_windows_is_waiting(const struct mr_windows *windows)
{
    return mr_breakpoints_is_preempted(windows->visited, &windows->hit,
                                       PREEMPTION_HITS * windows->hit_time + 20 * MR_MICROSECOND);
}

/* A thread can hit faster than we visit, so this takes no more than `most`. */
static void visit_hits(struct open_window *open, struct open_thread *thread, size_t most)
{
    struct mr_windows *windows = open->windows;

    windows->visited = &thread->breakpoints;
    for (size_t i = 0; i < most && mr_breakpoints_next(&thread->breakpoints, &windows->hit); i++) {
        thread->hits++;
        windows->cpu = windows->hit.cpu;
        open->window->visit(open->window->context, &windows->hit);
    }
}

/*
 * Once the window's cost is reached, its busy threads are let go. The quiet ones stay until the
 * next is due, for a small part more, as a thread that allocates rarely would else be seen only in
 * a busy one's few moments. That is not done while we preempt, which the threads that were let go
 * would go on paying for.
 */
static bool release_busy_threads(struct open_window *open)
{
    const struct mr_windows *windows = open->windows;
    const bool is_spent = cost_so_far(open) >= windows->next_cost;
    bool has_any = false;

    for (size_t i = 0; i < open->count; i++) {
        struct open_thread *thread = &open->threads[i];

        if (thread->stopped_at == 0 &&
            ((is_spent &&
              cost_of_thread(windows, thread) > windows->next_cost / (4 * (int64_t)THREADS_MAX)) ||
             thread->breakpoints.has_lost_hits || (open->fds[i].revents & POLLHUP))) {
            mr_breakpoints_stop(&thread->breakpoints);
            thread->stopped_at = mr_clock_now();
            open->fds[i].fd = -1;
        }
        has_any |= thread->stopped_at == 0;
    }
    const bool is_next_due = (double)(mr_clock_now() - open->opened_at) * windows->pace.rate >
                             (double)windows->next_cost;

    return has_any && !(is_spent && (is_next_due || open->window->preempts));
}

/* A thread runs hundreds of times faster in a pause, and so gets to another part of its burst. */
static void pause_thread(struct open_window *open, struct open_thread *thread)
{
    const int64_t pause = PAUSE_MAX >> rand_r(&open->windows->seed) % PAUSE_HALVINGS;

    mr_breakpoints_stop(&thread->breakpoints);
    nanosleep(&(struct timespec){.tv_nsec = pause}, NULL);
    visit_hits(open, thread, SIZE_MAX);
    thread->pauses++;
    thread->hits_at_pause = thread->hits;
    if (thread->hits < open->hits_max)
        mr_breakpoints_resume(&thread->breakpoints);
}

static void wait_for_hits(struct open_window *open, int64_t deadline)
{
    while (release_busy_threads(open) && mr_clock_now() < deadline) {
        if (open->window->preempts)
            move_to_cpu(open->windows->cpu);

        /* A thread also pays for running and for switches, which wake nobody. */
        if (poll(open->fds, open->count, 1) < 0)
            return;

        const int64_t woken_at = mr_clock_thread_cpu();

        for (size_t i = 0; i < open->count; i++) {
            visit_hits(open, &open->threads[i], 4 * (size_t)HITS_TO_WAKE);
            update_idle_cost(open->window, &open->threads[i]);
        }
        if (open->window->preempts)
            open->waiting_time += mr_clock_thread_cpu() - woken_at;
        else
            open->windows->while_waiting(open->windows->context);
        for (struct open_thread *thread = open->threads; thread < open->threads + open->count;
             thread++)
            if (open->has_pauses && thread->stopped_at == 0 &&
                thread->hits - thread->hits_at_pause >= HITS_TO_PAUSE)
                pause_thread(open, thread);
    }
}

/*
 * Without CAP_SYS_NICE the scheduler still lets a thread that has slept go first, most of the time.
 */
static void wait_ahead_of_target(struct open_window *open, int64_t deadline)
{
    struct sched_param before, ahead = {.sched_priority = 1};
    cpu_set_t allowed, here;
    int policy;

    if (sched_getaffinity(0, sizeof(allowed), &allowed) < 0 ||
        pthread_getschedparam(pthread_self(), &policy, &before) != 0)
        return;
    CPU_ZERO(&here);
    CPU_SET((size_t)sched_getcpu(), &here);
    sched_setaffinity(0, sizeof(here), &here);
    pthread_setschedparam(pthread_self(), SCHED_FIFO, &ahead);
    wait_for_hits(open, deadline);
    pthread_setschedparam(pthread_self(), policy, &before);
    sched_setaffinity(0, sizeof(allowed), &allowed);
}

static void close_window(struct open_window *open)
{
    struct mr_windows *windows = open->windows;
    uint64_t most_hits = 0;

    for (size_t i = 0; i < open->count; i++)
        mr_breakpoints_stop(&open->threads[i].breakpoints);

    const int64_t now = mr_clock_now();

    for (struct open_thread *thread = open->threads; thread < open->threads + open->count;
         thread++) {
        visit_hits(open, thread, SIZE_MAX);
        thread->hits = mr_breakpoints_count(&thread->breakpoints);
        update_idle_cost(open->window, thread);
        windows->hits += thread->hits;
        if (thread->hits >= most_hits)
            open->window->open_time = (thread->stopped_at ?: now) - open->opened_at;
        most_hits = MR_MAX(most_hits, thread->hits);
    }

    const int64_t cost = cost_so_far(open);

    for (size_t i = 0; i < open->count; i++)
        mr_breakpoints_close(&open->threads[i].breakpoints);
    windows->cost += cost;
    windows->saved.tokens = mr_token_bucket_refill(&windows->saved, now) - (double)cost;
    windows->pace.tokens = mr_token_bucket_refill(&windows->pace, now) - (double)cost;
    draw_next_cost(windows);
}

int mr_windows_run(struct mr_windows *windows, struct mr_window *window, int64_t deadline)
{
    struct open_window open = {.windows = windows, .window = window};
    struct mr_breakpoint_request request = window->request;
    sigset_t stop, before;

    request.hits_max = (uint32_t)(windows->next_cost / windows->hit_time + 1);
    open.hits_max = request.hits_max;
    open.has_pauses = !request.are_data && rand_r(&windows->seed) % 2;
    request.hits_to_wake = window->preempts ? 1 : HITS_TO_WAKE;

    const int result = open_threads(&open, &request);

    if (result < 0)
        return result;

    /* Ctrl-Z has to wait, or the breakpoints would stay. */
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    pthread_sigmask(SIG_BLOCK, &stop, &before);
    open.opened_at = mr_clock_now();
    for (size_t i = 0; i < open.count; i++)
        mr_breakpoints_start(&open.threads[i].breakpoints, &request);
    (window->preempts ? wait_ahead_of_target
                      : wait_for_hits)(&open, MR_MIN(deadline, open.opened_at + OPEN_TIME_MAX));
    close_window(&open);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return 0;
}
