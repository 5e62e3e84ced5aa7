#include <string.h>

#include "classify/fake_target.h"
#include "classify/target/read.h"

/* One page: a module that exports `wanted`, after another symbol in the same bucket. */
struct image {
    Elf64_Ehdr file;
    Elf64_Phdr headers[2];
    Elf64_Dyn dynamic[4];
    Elf64_Sym symbols[3];
    uint32_t hash[8];
    char names[16];
};

#define AT(member) offsetof(struct image, member)
#define WANTED_AT 0x800

static struct image sound_image(bool gnu, uint64_t added)
{
    static const uint32_t tables[2][8] = {{1, 3, 1, 0, 2, 0}, {1, 1, 0, 0, 1, 0, 1}};
    struct image image = {
        .file = {.e_ident = ELFMAG "\2",
                 .e_phoff = AT(headers),
                 .e_phentsize = sizeof(Elf64_Phdr),
                 .e_phnum = 2},
        .headers = {{.p_type = PT_LOAD, .p_memsz = FAKE_PAGE},
                    {.p_type = PT_DYNAMIC, .p_vaddr = AT(dynamic)}},
        .dynamic = {{DT_SYMTAB, {added + AT(symbols)}},
                    {DT_STRTAB, {added + AT(names)}},
                    {gnu ? DT_GNU_HASH : DT_HASH, {added + AT(hash)}}},
        .symbols = {[1] = {.st_name = 1, .st_shndx = 1, .st_value = 0x700},
                    [2] = {.st_name = 9, .st_shndx = 1, .st_value = WANTED_AT}},
        .names = "\0wanted2\0wanted",
    };

    memcpy(image.hash, tables[gnu], sizeof(image.hash));
    return image;
}

static uint64_t look_up(struct fake_target *target, const struct image *image, const char *name)
{
    struct mr_elf_symbol symbol = {.name = name};

    if (target->space.count == 0)
        fake_map(target, FAKE_BASE, FAKE_PAGE, FAKE_RX, "/gone.so");
    const struct mr_module module = {.first = target->space.items,
                                     .span = {FAKE_BASE, FAKE_BASE + FAKE_PAGE},
                                     .bias = FAKE_BASE};

    fake_write(target, FAKE_BASE, image, sizeof(*image));
    target->reads = 0;
    mr_loaded_find_symbols(&target->access, &module, &symbol, 1);
    assert_in_range(target->reads, 1, 2000);
    return symbol.address;
}

static void both_hash_tables_lead_to_a_symbol_under_both_loaders(void **state)
{
    for (int i = 0; i < 4; i++) {
        const struct image image = sound_image(i & 1, i & 2 ? FAKE_BASE : 0);

        assert_int_equal(look_up(*state, &image, "wanted"), FAKE_BASE + WANTED_AT);
        assert_int_equal(look_up(*state, &image, "want"), 0);
    }
}

static void a_cycle_in_a_chain_ends(void **state)
{
    struct image image = sound_image(false, 0);

    image.hash[5] = 1;
    assert_int_equal(look_up(*state, &image, "absent"), 0);
}

static void garbage_in_any_byte_invents_no_symbol(void **state)
{
    static const unsigned char garbage[] = {0, 1, 0x80, 0xff};

    for (size_t at = 0; at < sizeof(struct image); at++) {
        for (size_t i = 0; i < 2 * sizeof(garbage); i++) {
            struct image image = sound_image(i & 1, 0);

            ((unsigned char *)&image)[at] = garbage[i / 2];
            assert_int_equal(look_up(*state, &image, "absent"), 0);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TEST(both_hash_tables_lead_to_a_symbol_under_both_loaders),
        FAKE_TEST(a_cycle_in_a_chain_ends),
        FAKE_TEST(garbage_in_any_byte_invents_no_symbol),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
