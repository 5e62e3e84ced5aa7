/* Threads that leave every signal to the loop. */
#pragma once

#include <pthread.h>
#include <signal.h>

/* 0 or a negative errno. */
static inline int daemon_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return -failure;
}
