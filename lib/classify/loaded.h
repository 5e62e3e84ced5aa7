/* Old names, until test/fuzz/elf.c has the new ones. */
#include "classify/target/read.h"

#define mr_view mr_target_access
#define mr_symbol mr_elf_symbol
