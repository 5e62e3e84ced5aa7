#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

/* The tables below are written with its constants. */
#include "track/unwind/cfi.c" /* NOLINT(bugprone-suspicious-include) */

#define RETURN_COLUMN 16
#define FUNCTION 0x1000 /* from the index */

/* clang-format off */
static const uint8_t tables[] = {
    /* 0: the index, of one function */
    1, 0x1b, 0x03, 0x3b, 16, 0, 0, 0, 1, 0, 0, 0, 0x00, 0x10, 0, 0, 44, 0, 0, 0,
    /* 20: the common entry */
    20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, RETURN_COLUMN, 1, 0x1b,
    CFA_DEF_CFA, MR_DWARF_SP, 8, CFA_OFFSET | RETURN_COLUMN, 1, CFA_NOP, CFA_NOP,
    /* 44: the function's, for 64 bytes */
    44, 0, 0, 0, 28, 0, 0, 0, 0xcc, 0x0f, 0, 0, 64, 0, 0, 0, 0,
    CFA_ADVANCE_LOC | 1, CFA_DEF_CFA_OFFSET, 16, CFA_OFFSET | MR_DWARF_FP, 2,
    CFA_ADVANCE_LOC | 3, CFA_DEF_CFA_REGISTER, MR_DWARF_FP,
    CFA_ADVANCE_LOC | 6, CFA_REMEMBER_STATE, CFA_DEF_CFA, MR_DWARF_SP, 8, CFA_RESTORE | MR_DWARF_FP,
    CFA_ADVANCE_LOC1, 10, CFA_RESTORE_STATE,
    CFA_ADVANCE_LOC | 10, CFA_DEF_CFA_REGISTER, 3,
    CFA_ADVANCE_LOC | 10, CFA_DEF_CFA_REGISTER, MR_DWARF_SP, CFA_UNDEFINED, MR_DWARF_FP,
    CFA_ADVANCE_LOC | 10, CFA_UNDEFINED, RETURN_COLUMN, CFA_NOP, CFA_NOP, CFA_NOP,
};
/* clang-format on */

static struct mr_cfi_tables module_at(const uint8_t *start, size_t size)
{
    return (struct mr_cfi_tables){
        .index = (uintptr_t)start, .start = (uintptr_t)start, .end = (uintptr_t)start + size};
}

static void each_address_gets_the_rule_of_its_row(void **state)
{
    static const struct {
        int at;
        struct mr_cfi_rule rule;
    } rows[] = {
        {0, {8, -1, MR_CFI_FP_KEPT, MR_CFI_SP}},
        {1, {16, -1, -1, MR_CFI_SP}},
        {3, {16, -1, -1, MR_CFI_SP}},
        {4, {16, -1, -1, MR_CFI_FP}},
        {10, {8, -1, MR_CFI_FP_KEPT, MR_CFI_SP}},
        {20, {16, -1, -1, MR_CFI_FP}},
        {40, {16, -1, MR_CFI_FP_LOST, MR_CFI_SP}},
    };
    static const int ends[] = {-1, 30, 50, 64};
    const struct mr_cfi_tables module = module_at(tables, sizeof tables);
    const uintptr_t function = module.index + FUNCTION;

    (void)state;
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        const struct mr_cfi_rule rule = mr_cfi_find(&module, function + (uintptr_t)rows[i].at);
        assert_memory_equal(&rule, &rows[i].rule, sizeof rule);
    }
    for (size_t i = 0; i < sizeof ends / sizeof *ends; i++)
        assert_int_equal(mr_cfi_find(&module, function + (uintptr_t)ends[i]).base, MR_CFI_END);
    assert_int_equal(mr_cfi_find(&(struct mr_cfi_tables){0}, function).base, MR_CFI_END);
}

static void damaged_tables_are_not_read_past_their_segment(void **state)
{
    const size_t page = (size_t)getpagesize();
    uint8_t *memory = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    unsigned seed = 1, usable = 0;

    (void)state;
    assert_int_equal(mprotect(memory + page, page, PROT_READ | PROT_WRITE), 0);
    for (unsigned round = 0; round < 200000; round++) {
        const size_t size = sizeof tables - (round % 8 == 7 ? round / 8 % sizeof tables : 0);
        uint8_t *copy = round % 2 ? memory + 2 * page - size : memory + page;
        const struct mr_cfi_tables module = module_at(copy, size);

        memcpy(copy, tables, size);
        for (unsigned i = 0; i <= round % 3; i++)
            copy[(size_t)rand_r(&seed) % size] = (uint8_t)rand_r(&seed);
        const struct mr_cfi_rule rule = mr_cfi_find(&module, module.index + FUNCTION + round % 64);
        if (rule.base != MR_CFI_END && rule.base != MR_CFI_SIGNAL) {
            assert_true(rule.return_at < 0 ||
                        (MR_HAS_LINK_REGISTER && rule.return_at == MR_CFI_RETURN_IN_LINK));
            usable++;
        }
    }
    assert_true(usable > 1000);
    munmap(memory, 3 * page);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_address_gets_the_rule_of_its_row),
        cmocka_unit_test(damaged_tables_are_not_read_past_their_segment),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
