TESTS ?= tests/bats
FUZZ ?= $(patsubst tests/fuzz/%-fuzz.c,%,$(wildcard tests/fuzz/*-fuzz.c))
FUZZ_SECONDS ?= 10

GENERATOR_SOURCES := $(filter-out tests/gen/rec-%.c,$(wildcard tests/gen/*.c))
FUZZ_SOURCES := $(filter-out %-fuzz.c,$(wildcard tests/fuzz/*.c))
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/*-test.c))

.PHONY: generators test-programs check fuzzers fuzz

$(BUILD)/tests/%.o: WARNINGS := -Wall -Wextra $(WERROR)

$(BUILD)/tests/rec-%: $(BUILD)/tests/gen/rec-%.o $(GENERATOR_SOURCES:%.c=$(BUILD)/%.o)
	$(LINK) -lelf -lzstd

$(BUILD)/tests/%-test: $(BUILD)/tests/unit/%-test.o $(ARCHIVE)
	$(LINK) $(LIBS) $(LDLIBS)

$(BUILD)/%-fuzz: $(BUILD)/tests/fuzz/%-fuzz.o $(FUZZ_SOURCES:%.c=$(BUILD)/%.o) $(ARCHIVE)
	$(LINK) -fsanitize=fuzzer $(LIBS) $(LDLIBS)

# The generators are not under test, so every variant uses the plain build's.
ifdef VARIANT
generators:
	$(MAKE) VARIANT= generators
else
generators: build/tests/rec-text build/tests/rec-run
endif

test-programs: all generators $(UNIT_TESTS)

check: test-programs
	tests/run $(BIN) $(BUILD)/tests $(TESTS)

fuzzers:
	$(MAKE) VARIANT=fuzz $(FUZZ:%=build/fuzz/%-fuzz)

fuzz: all generators fuzzers
	tests/fuzz/run $(FUZZ_SECONDS) $(FUZZ)
