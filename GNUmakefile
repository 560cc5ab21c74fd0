VERSION := 1.0.0

CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
DEBUGINFOD ?= 1

# Another build (sanitized, cross or static) goes elsewhere: make BUILD=build/x BIN=build/x/bin
BUILD ?= build
BIN ?= bin

MODULES := libopencsd libzstd libelf libdw inih jansson capstone
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes $(WERROR)
OWN_CPPFLAGS = -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DCS_VERSION='"$(VERSION)"' \
	-DCS_DEBUGINFOD=$(DEBUGINFOD) -Isrc $(MODULE_CPPFLAGS)
OWN_CFLAGS := -std=gnu11 -pthread -ftree-vectorize -ffunction-sections -fdata-sections
MODULE_CPPFLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(MODULES) 2>/dev/null))
# OpenCSD's pkg-config file leaves out its C API.
LIBS := -lopencsd_c_api $(shell $(PKG_CONFIG) --libs $(MODULES) 2>/dev/null) -liberty
LINK = $(CC) $(OWN_CFLAGS) $(CFLAGS) -Wl,--as-needed -Wl,--gc-sections $(LDFLAGS) -o $@ $^

PROGRAMS := $(patsubst src/cmd/%.c,$(BIN)/%,$(wildcard src/cmd/cs-*.c))
SOURCES := $(filter-out src/cmd/cs-%.c,$(wildcard src/*/*.c))
ARCHIVE := $(BUILD)/libcs.a

GENERATORS := $(BUILD)/tests/rec-text $(BUILD)/tests/rec-run
GENERATOR_SOURCES := $(filter-out tests/gen/rec-%.c,$(wildcard tests/gen/*.c))
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/*-test.c))

.PHONY: all test-programs check clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(PROGRAMS)

$(BUILD)/tests/%.o: WARNINGS := -Wall -Wextra $(WERROR)
$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(OWN_CPPFLAGS) $(CPPFLAGS) $(OWN_CFLAGS) $(WARNINGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(ARCHIVE): $(SOURCES:%.c=$(BUILD)/%.o)
	rm -f $@
	$(AR) qcs $@ $^

$(BIN)/cs-%: $(BUILD)/src/cmd/cs-%.o $(ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) $(LIBS) $(LDLIBS)

$(BUILD)/tests/rec-%: $(BUILD)/tests/gen/rec-%.o $(GENERATOR_SOURCES:%.c=$(BUILD)/%.o)
	$(LINK) -lelf -lzstd

$(BUILD)/tests/%-test: $(BUILD)/tests/unit/%-test.o $(ARCHIVE)
	$(LINK) $(LIBS) $(LDLIBS)

test-programs: all $(GENERATORS) $(UNIT_TESTS)

check: test-programs
	CS_BIN=$(abspath $(BIN)) CS_TEST_BIN=$(abspath $(BUILD)/tests) bats tests/bats

clean:
	rm -rf $(BUILD) $(PROGRAMS)

-include $(wildcard $(BUILD)/*/*/*.d)
