/* Linked once for each kind of hash table, as the seeds of the harness `elf`. */
int exported = 1, second = 2, third = 3;
__attribute__((used)) static int local = 4;

int method(void) __asm__("_ZN5Shape4areaEv.cold");
int method(void)
{
    return 5;
}

/* A name and its checksum; a name and its build id; and the header of a table of Go 1.20. */
#define SECTION(name) __attribute__((used, section(name))) static const
SECTION(".gnu_debuglink") char debug_link[12] = "a.debug";
SECTION(".gnu_debugaltlink") char common_link[] = {'d', 'w', 'z', 0, 's', 'e', 'e', 'd'};
SECTION(".gopclntab") unsigned go_table[18] = {0xfffffff1, 0x08010000, [6] = 0x401000};
