/* Linked once for each version of DWARF, as the seeds of the harness `dwarf`. */
int outer(int count);

static volatile int total;

static inline __attribute__((always_inline)) void inner(int amount)
{
    total += amount;
}

static inline __attribute__((always_inline)) void middle(int count)
{
    for (int i = 0; i < count; i++)
        inner(i);
}

int outer(int count)
{
    middle(count);
    return total;
}
