# Everything that this file makes goes under $(BUILD).
#
#   make              the programs
#   make demo         record a real program and print its report
#   make test         the unit tests and the bats tests; TESTS=x.bats picks some
#   make test-user    the main ones as nobody, for root to run
#   make test-deb     builds the Debian package, and installs and purges it in a copy of this system
#   make cross        everything for arm64; `make test-cross` runs what qemu-user can of it
#   make test-ports   builds and tries it on musl, on Debian 11 and on ppc64el; PORTS= picks some
#   make test-guest   those that depend on the kernel, in QEMU on Debian's Linux 6.1; TESTS= too
#   make fuzz         libFuzzer on each parser; FUZZERS=rules picks some, FUZZ_SECONDS=30 each
#   make soak         a tree that never holds still, under the sanitizers; SOAK_SECONDS=600
#   make bench        what watching costs, beside other tools
#   make lint         formatters and linters; `make format` rewrites the C files
#   make manuals      rewrites the generated parts of man/ and docs/
#   make install      honours PREFIX, SYSCONFDIR and DESTDIR; so does `make uninstall`
#   make dist         the source tarball; `make deb` builds the Debian package from it
#
# SANITIZE=1 builds under ASan and UBSan, in a folder of its own. WERROR=1 makes warnings errors.
# With CC=clang and SANITIZE=1, LIBFUZZER=1 makes fuzzers of the harnesses in test/fuzz.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX:%/=%)),,$(PREFIX))/etc
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d
BUILD ?= build$(if $(SANITIZE),/sanitize)

include Makefile.flags

sources = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(call sources,$(1)))

LIBRARY := $(BUILD)/libmemrecorder.a
DAEMON_LIBRARY := $(BUILD)/libmemrecorderd.a
PROGRAMS := $(BUILD)/memrecorder $(BUILD)/memrecorderd
TRACKER := $(BUILD)/libmemrecorder-track.so
# The recorder has the unwinder too, so that is compiled twice.
TRACKER_OBJECTS := $(patsubst %.c,$(BUILD)/obj/tracker/%.o,$(call sources,lib/track/preload lib/track/unwind))
CLI_OBJECTS := $(filter-out %/main.o,$(call objects,cli))
TARBALL := $(BUILD)/memrecorder-$(VERSION).tar.gz
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(filter %_test.c,$(call sources,test/unit)))
DAEMON_TESTS := $(filter $(BUILD)/test/unit/daemon/%,$(UNIT_TESTS))
UNIT_SUPPORT := $(filter-out %_test.o,$(call objects,test/unit))
HARNESSES := $(patsubst %.c,$(BUILD)/%,$(filter-out $(if $(HAS_TRACKER),,%/environment.c),$(wildcard test/fuzz/*.c)))
FUZZ_SUPPORT := $(filter-out %/$(if $(LIBFUZZER),replay,mutate).o,$(call objects,test/fuzz/support))
FORWARDER := $(BUILD)/scripts/forward-malloc.so
SUBJECTS := $(patsubst %.c,$(BUILD)/%,$(filter-out scripts/forward-malloc.c,$(wildcard test/subjects/*.c scripts/*.c)))
TOOLS := $(patsubst %.c,$(BUILD)/%,$(wildcard test/tools/*.c))
OBJECTS := $(call objects,lib cli daemon test/unit test/fuzz test/tools scripts/gates scripts/manuals)

.PHONY: soak test-guest test-user test-deb cross test-cross test-ports check-sources
.PHONY: all test-programs demo test fuzz harnesses bench lint format manuals install uninstall dist deb clean libraries
.SECONDARY: $(OBJECTS)
.DELETE_ON_ERROR:
.SUFFIXES:

all: $(PROGRAMS) $(if $(HAS_TRACKER),$(TRACKER))

test-programs: all $(BUILD)/simulate-gates $(if $(wildcard scripts/manuals),$(BUILD)/update-manuals) $(UNIT_TESTS) $(HARNESSES) $(SUBJECTS) $(TOOLS)

harnesses: $(if $(FUZZERS),$(FUZZERS:%=$(BUILD)/test/fuzz/%),$(HARNESSES))

libraries:
	@$(PKG_CONFIG) --print-errors --exists $(PACKAGES) $(DAEMON_PACKAGES) || \
		{ echo "Libraries are missing: 'scripts/deps build' installs them." >&2; exit 1; }

$(BUILD)/obj/%.o: %.c Makefile.flags | libraries
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) $(SANITIZERS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/obj/test/unit/%.o: INCLUDES += -Itest/unit
$(BUILD)/obj/test/fuzz/%.o: INCLUDES += -Itest/unit

# The assembler embeds these, so the compiler's list of dependencies lacks them.
$(call objects,lib/output): $(wildcard lib/output/assets/*)

$(TRACKER_OBJECTS): $(BUILD)/obj/tracker/%.o: %.c Makefile.flags
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) $(CFLAGS) $(TRACKER_FLAGS) -MMD -MP -c -o $@ $<

$(TRACKER): $(TRACKER_OBJECTS) lib/track/preload/versions.map Makefile
	$(CC) -shared -pthread $(CFLAGS) $(LDFLAGS) -fno-sanitize=all -Wl,-z,now,-z,defs,-z,nodelete \
		-Wl,--as-needed,--version-script=$(filter %.map,$^) -o $@ $(TRACKER_OBJECTS) -ldl

$(LIBRARY): $(filter-out $(call objects,lib/track/preload),$(call objects,lib))
	$(RM) $@
	$(AR) rcs $@ $^

$(BUILD)/memrecorder: $(call objects,cli) $(LIBRARY)
	$(CC) $(LINK_FLAGS) -o $@ $^ $(LIBS)

$(DAEMON_LIBRARY): $(filter-out %/main.o,$(call objects,daemon))
	$(RM) $@
	$(AR) rcs $@ $^

$(BUILD)/memrecorderd $(DAEMON_TESTS): LIBS += $(shell $(PKG_CONFIG) --libs $(DAEMON_PACKAGES))
$(DAEMON_TESTS): $(DAEMON_LIBRARY)

$(BUILD)/memrecorderd: $(BUILD)/obj/daemon/main.o $(DAEMON_LIBRARY) $(LIBRARY)
	$(CC) $(LINK_FLAGS) -o $@ $^ $(LIBS)

$(BUILD)/simulate-gates: $(call objects,scripts/gates) $(LIBRARY)
	$(CC) $(LINK_FLAGS) -o $@ $^ $(LIBS)

$(BUILD)/update-manuals: $(call objects,scripts/manuals) $(CLI_OBJECTS) $(DAEMON_LIBRARY) $(LIBRARY)
	$(CC) $(LINK_FLAGS) -o $@ $^ $(LIBS)

$(TOOLS): $(BUILD)/%: $(BUILD)/obj/%.o $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(LINK_FLAGS) -o $@ $^ $(LIBS)

$(UNIT_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(UNIT_SUPPORT) $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(LINK_FLAGS) -o $@ $^ $(LIBRARY) $(LIBS) -lcmocka

$(BUILD)/test/fuzz/config: $(DAEMON_LIBRARY)
$(BUILD)/test/fuzz/options: $(CLI_OBJECTS)

# Small enough for a mutation to hit what matters.
SMALL_LIBRARY := -shared -fPIC -nostdlib -Wl,--build-id=none \
	-Wl,-z,max-page-size=16,-z,common-page-size=16,-z,norelro,-z,noseparate-code
$(BUILD)/test/fuzz/elf: | $(BUILD)/test/fuzz/seeds/elf/gnu $(BUILD)/test/fuzz/seeds/elf/sysv
$(BUILD)/test/fuzz/seeds/elf/%: test/fuzz/seeds/library.c Makefile
	@mkdir -p $(@D)
	$(CC) $(SMALL_LIBRARY) -o $@ $< -Wl,--hash-style=$*
$(BUILD)/test/fuzz/dwarf: | $(BUILD)/test/fuzz/seeds/dwarf/4 $(BUILD)/test/fuzz/seeds/dwarf/5
$(BUILD)/test/fuzz/seeds/dwarf/%: test/fuzz/seeds/inlined.c Makefile
	@mkdir -p $(@D)
	$(CC) $(SMALL_LIBRARY) -o $@ $< -O1 -gdwarf-$* '-fdebug-prefix-map=$(CURDIR)=.' -Wl,-e,outer

$(addprefix $(BUILD)/test/fuzz/,cgroup host): WRAPPED = mr_io_read_file
$(BUILD)/test/fuzz/elf: WRAPPED = mr_sandbox_child_send mr_sandbox_child_receive
$(BUILD)/test/fuzz/inspector: WRAPPED = connect mr_inspector_find_port
$(BUILD)/test/fuzz/sandbox: WRAPPED = mr_sandbox_send mr_sandbox_receive mr_sandbox_stop

# test/fuzz/support, or the harness itself, stands in for the calls that are wrapped.
$(HARNESSES): $(BUILD)/%: $(BUILD)/obj/%.o $(FUZZ_SUPPORT) $(UNIT_SUPPORT) $(LIBRARY) Makefile
	@mkdir -p $(@D)
	$(CC) $(LINK_FLAGS) $(if $(LIBFUZZER),-fsanitize=fuzzer) -o $@ $(filter-out Makefile,$^) $(LIBRARY) $(LIBS) -lcmocka \
		-Wl,--wrap=regcomp,--wrap=getpwnam_r,--wrap=nanosleep,--wrap=mr_rules_load,--wrap=mr_symbols_add \
		-Wl,--wrap=mr_symbols_demangle $(WRAPPED:%=-Wl,--wrap=%)

# A subject's memory is known, so it never gets a sanitizer's.
$(SUBJECTS): $(BUILD)/%: %.c $(wildcard test/subjects/*.h) Makefile.flags
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O2 -g -o $@ $< -lm

# Like the tracker, it reaches the real functions with one indirect jump.
$(FORWARDER): scripts/forward-malloc.c Makefile.flags
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O2 -g -shared -fPIC -fno-plt -o $@ $<

# These build in a second make, which sees the packages that scripts/deps has just installed. It is
# quiet, and uses every core unless the first was given a number of jobs.
QUICKLY = --silent --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

demo:
	@scripts/deps demo
	@echo "Building in $(BUILD)/"
	@$(MAKE) $(QUICKLY) all
	@BUILD=$(BUILD) scripts/demo

test:
	@scripts/deps test
	@$(MAKE) $(QUICKLY) test-programs
	@BUILD=$(BUILD) scripts/test $(TESTS)

test-deb:
	@scripts/deps test deb
	@$(MAKE) $(QUICKLY) all $(SUBJECTS)
	@BUILD=$(BUILD) BATS_TEST_TIMEOUT=1200 scripts/test test/deb/deb.bats

test-user:
	@scripts/deps test
	@$(MAKE) $(QUICKLY) test-programs
	@BUILD=$(BUILD) scripts/test-user $(TESTS)

cross:
	@scripts/deps cross
	+@BUILD=$(BUILD) scripts/cross build

test-cross: cross
	@scripts/deps test
	@$(MAKE) $(QUICKLY) all $(SUBJECTS)
	@BUILD=$(BUILD) scripts/cross test

test-ports:
	@scripts/deps test ports
	@$(MAKE) $(QUICKLY) all $(SUBJECTS)
	+@BUILD=$(BUILD) scripts/ports $(PORTS)

test-guest:
	@scripts/deps test guest
	@$(MAKE) $(QUICKLY) test-programs
	@BUILD=$(BUILD) scripts/test-guest $(TESTS)

fuzz:
	@scripts/deps fuzz
	@$(MAKE) $(QUICKLY) BUILD=$(BUILD)/fuzz CC=clang SANITIZE=1 LIBFUZZER=1 \
		CFLAGS='-O1 -g -fprofile-instr-generate -fcoverage-mapping' harnesses
	@BUILD=$(BUILD)/fuzz scripts/fuzz $(FUZZERS)

SOAK_SECONDS ?= 600
soak: BUILD = build/sanitize
soak:
	@scripts/deps test
	@$(MAKE) $(QUICKLY) SANITIZE=1 BUILD=$(BUILD) all $(BUILD)/test/subjects/churn
	@BUILD=$(BUILD) SOAK_SECONDS=$(SOAK_SECONDS) BATS_TEST_TIMEOUT=$$(($(SOAK_SECONDS) + 600)) \
		scripts/test test/record/soak.bats

bench:
	@scripts/deps bench
	@$(MAKE) $(QUICKLY) all $(SUBJECTS) $(if $(HAS_TRACKER),$(FORWARDER))
	@BUILD=$(BUILD) scripts/bench $(CASES)

lint:
	@scripts/lint $(COMPILE_FLAGS) -Itest/unit

# Tells whether a compiler takes the programs' sources, where there is nothing to link them with.
check-sources:
	@$(CC) $(COMPILE_FLAGS) -fsyntax-only $(filter-out lib/track/preload/%,$(call sources,lib cli daemon))

format:
	find lib cli daemon scripts test -name '*.[ch]' -exec clang-format -i {} +

manuals: $(BUILD)/update-manuals
	@$< man/* $(wildcard docs/*.md)

install: all
install uninstall:
	@$(foreach name,BUILD HAS_TRACKER DESTDIR BINDIR DATADIR MANDIR SYSCONFDIR UNITDIR SYSUSERSDIR,\
		$(name)="$($(name))") scripts/install $@

dist:
	@scripts/dist $(TARBALL)

deb: dist
	@scripts/deps deb
	@scripts/deb $(TARBALL)

clean:
	$(RM) -r $(BUILD)

-include $(wildcard $(OBJECTS:.o=.d) $(TRACKER_OBJECTS:.o=.d))
