FUZZ ?= $(patsubst tests/fuzz/%-fuzz.c,%,$(wildcard tests/fuzz/*-fuzz.c))
FUZZ_SECONDS ?= 10
PERF ?= perf

GENERATOR_SOURCES := $(filter-out tests/gen/rec-%.c,$(wildcard tests/gen/*.c))
FUZZ_SOURCES := $(filter-out %-fuzz.c,$(wildcard tests/fuzz/*.c))
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/*-test.c))
TIDY_SOURCES := $(wildcard src/*/*.c src/*/*/*.c tests/*/*.c)

.PHONY: generators test-programs check check-slow fuzzers fuzz lint bench bench-cores

$(BUILD)/tests/%.o $(BUILD)/tidy/tests/%.ok: WARNINGS := -Wall -Wextra $(WERROR)

$(BUILD)/tests/rec-%: $(BUILD)/tests/gen/rec-%.o $(GENERATOR_SOURCES:%.c=$(BUILD)/%.o)
	$(LINK) -lelf -lzstd

$(BUILD)/tests/%-test: $(BUILD)/tests/unit/%-test.o $(ARCHIVE)
	$(LINK) $(LIBS) $(LDLIBS)

# The object comes first, so the archive's own pool is left out.
$(BUILD)/tests/%-model: $(BUILD)/src/cmd/%.o $(BUILD)/tests/bench/pool-model.o $(ARCHIVE)
	$(LINK) $(LIBS) $(LDLIBS)

$(BUILD)/%-fuzz: $(BUILD)/tests/fuzz/%-fuzz.o $(FUZZ_SOURCES:%.c=$(BUILD)/%.o) $(ARCHIVE)
	$(LINK) -fsanitize=fuzzer $(LIBS) $(LDLIBS)

# The generators are not under test, so every variant uses the plain build's, and can compare
# itself with its programs.
ifdef VARIANT
generators: | $(AFTER_SETUP)
	$(MAKE) VARIANT= generators all
else
generators: build/tests/rec-text build/tests/rec-run
endif

test-programs: all generators $(UNIT_TESTS)

RUN_TESTS = CS_VARIANT=$(VARIANT) CS_EMULATOR='$(EMULATOR)' tests/run $(BIN) $(BUILD)/tests
EVERY_FILE = --jobs $(shell nproc) --no-parallelize-within-files tests/bats

# The tests that are tagged slow run only when they are asked for, by goal or by file.
check: test-programs
	$(RUN_TESTS) $(or $(TESTS),--filter-tags '!slow' $(EVERY_FILE))

check-slow: test-programs
	$(RUN_TESTS) --filter-tags slow $(EVERY_FILE)

fuzzers: | $(AFTER_SETUP)
	$(MAKE) VARIANT=fuzz $(FUZZ:%=build/fuzz/%-fuzz)

fuzz: test-programs fuzzers
	tests/fuzz/run $(FUZZ_SECONDS) $(FUZZ)

# clang-tidy reports the compiler's warnings too. The object stands for the headers it includes.
$(BUILD)/tidy/%.ok: %.c $(BUILD)/%.o .clang-tidy
	@echo clang-tidy $<
	@clang-tidy --quiet $< -- $(OWN_CFLAGS) $(OWN_CPPFLAGS) $(WARNINGS) -fno-caret-diagnostics
	@install -D /dev/null $@

lint: $(TIDY_SOURCES:%.c=$(BUILD)/tidy/%.ok)
	tests/lint

bench: all generators
	tests/bench/record build/bench
	PATH="$(abspath $(BIN)):$$PATH" PERF='$(PERF)' tests/bench/measure build/bench $(BENCH)

bench-cores: all generators $(patsubst %,$(BUILD)/tests/cs-%-model,demux order decode stat)
	tests/bench/record build/bench
	PATH="$(abspath $(BIN)):$$PATH" tests/bench/cores $(BUILD)/tests build/bench/root \
		$(patsubst %,build/bench/%.data,$(or $(BENCH),etr trbe-dense per-thread compiler cycles system))
