/* Linked once for each kind of hash table, as the seeds of the harness `elf`. */
int exported = 1, second = 2, third = 3;
__attribute__((used)) static int local = 4;
