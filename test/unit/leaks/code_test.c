#include <elf.h>

#include "classify/fake_target.h"
#include "leaks/types.h"
#include "sandboxes.h"

/* Two copies of its unwind tables fit within the limit for all modules, and three do not. */
#define LIBRARY_BYTES (96 * MR_MIB)

static struct mr_mapping *load_library(struct fake_target *target)
{
    const struct {
        Elf64_Ehdr file;
        Elf64_Phdr segments[2];
    } headers = {
        {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
         .e_type = ET_DYN,
         .e_phoff = sizeof(Elf64_Ehdr),
         .e_phentsize = sizeof(Elf64_Phdr),
         .e_phnum = 2},
        {{.p_type = PT_LOAD,
          .p_flags = PF_R | PF_X,
          .p_filesz = LIBRARY_BYTES,
          .p_memsz = LIBRARY_BYTES},
         {.p_type = PT_GNU_EH_FRAME, .p_vaddr = 1024}},
    };
    struct mr_mapping *mapping = fake_map(target, FAKE_BASE, LIBRARY_BYTES, FAKE_RX, "/plugin.so");

    fake_file(target, "/plugin.so", &headers, sizeof(headers));
    fake_write(target, FAKE_BASE, &headers, sizeof(headers));
    return mapping;
}

static void an_unloaded_library_leaves_room_for_the_tables_of_the_next(void **state)
{
    struct fake_target *target = *state;
    struct mr_mapping *library = load_library(target);
    MR_CLEANUP(mr_code_free) struct mr_code code = {0};

    fake_classify(target, true);
    for (int load = 0; load < 4; load++, library->inode++) {
        assert_int_equal(mr_code_update(&code, mr_classify_context(fake_state(target))), 0);
        (void)mr_code_find_rule(&code, FAKE_BASE);
        assert_non_null(mr_code_find(&code, FAKE_BASE));
        assert_non_null(mr_code_find(&code, FAKE_BASE)->tables);
    }
}

static void a_library_loaded_in_the_place_of_another_has_its_own_classes(void **state)
{
    static const char *const mangled[] = {"5First", "6Second"}, *const names[] = {"First",
                                                                                  "Second"};
    const uint64_t vtable = FAKE_BASE + 2048, type_info = vtable + 64, text = type_info + 64;
    const struct mr_block object = {.size = 24, .head = {vtable}};
    struct fake_target *target = *state;
    struct mr_mapping *library = load_library(target);
    MR_CLEANUP(mr_code_free) struct mr_code code = {.process = &MR_PROCESS_NONE};
    MR_CLEANUP(mr_types_free) struct mr_types types = {.code = &code};

    need_sandbox();
    fake_write_word(target, vtable - 8, type_info);
    fake_write_word(target, type_info + 8, text);
    for (size_t load = 0; load < MR_COUNT_OF(names); load++, library->inode++) {
        MR_CLEANUP(mr_freep) char *name = NULL;

        fake_write(target, text, mangled[load], strlen(mangled[load]) + 1);
        fake_classify(target, true);
        assert_int_equal(mr_code_update(&code, mr_classify_context(fake_state(target))), 0);
        assert_int_equal(mr_types_name(&types, mr_types_of_block(&types, &object), &name), 0);
        assert_non_null(name);
        assert_string_equal(name, names[load]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(an_unloaded_library_leaves_room_for_the_tables_of_the_next,
                                        fake_setup, fake_teardown),
        cmocka_unit_test_setup_teardown(
            a_library_loaded_in_the_place_of_another_has_its_own_classes, fake_setup,
            fake_teardown),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
