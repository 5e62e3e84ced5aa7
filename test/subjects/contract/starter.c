/* starter FUNCTION PROGRAM: starts the program through that function, with the argument "word". */
#include <err.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wordexp.h>

#define IS(name) (strcmp(function, name) == 0)

static void replace(const char *function, char *const words[])
{
    if (IS("execve"))
        execve(words[0], words, environ);
    if (IS("execv"))
        execv(words[0], words);
    if (IS("execvp"))
        execvp(basename(words[0]), words);
    if (IS("execvpe"))
        execvpe(basename(words[0]), words, environ);
    if (IS("execl"))
        execl(words[0], words[0], words[1], NULL);
    if (IS("execlp"))
        execlp(basename(words[0]), words[0], words[1], NULL);
    if (IS("execle"))
        execle(words[0], words[0], words[1], NULL, environ);
    if (IS("fexecve"))
        fexecve(open(words[0], O_PATH | O_CLOEXEC), words, environ);
    if (IS("execveat"))
#if __GLIBC_MINOR__ >= 34
        execveat(open("/", O_PATH | O_CLOEXEC), words[0] + 1, words, environ, 0);
#else
        execve(words[0], words, environ);
#endif
    if (IS("syscall"))
        syscall(SYS_execve, words[0], words, environ);
}

static int copy_output(FILE *pipe)
{
    for (int c; (c = getc(pipe)) != EOF;)
        putchar(c);
    return pclose(pipe);
}

int main(int argc, char **argv)
{
    const char *function = argv[1];
    char *const words[] = {argv[2], "word", NULL};
    char line[8192];
    wordexp_t expanded;
    pid_t child = -1;
    int status;

    if (argc != 3)
        errx(2, "usage: starter FUNCTION PROGRAM");
    snprintf(line, sizeof(line), IS("wordexp") ? "\"$(%s word)\"" : "%s word", words[0]);
    /* NOLINTBEGIN(cert-env33-c, clang-analyzer-security.insecureAPI.vfork) */
    if (IS("system"))
        return system(line) != 0;
    if (IS("popen"))
        return copy_output(popen(line, "r")) != 0;
    if (IS("wordexp"))
        return wordexp(line, &expanded, WRDE_SHOWERR) != 0 || puts(expanded.we_wordv[0]) < 0;
    if (IS("vfork") && (child = vfork()) == 0) {
        execv(words[0], words);
        _exit(127);
    }
    /* NOLINTEND(cert-env33-c, clang-analyzer-security.insecureAPI.vfork) */
    if (IS("posix_spawn"))
        posix_spawn(&child, words[0], NULL, NULL, words, environ);
    if (IS("posix_spawnp"))
        posix_spawnp(&child, basename(words[0]), NULL, NULL, words, environ);
    if (child > 0)
        return waitpid(child, &status, 0) < 0 || status != 0;
    replace(function, words);
    err(127, "%s", function);
}
