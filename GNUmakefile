VERSION := 1.0.0

CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
DEBUGINFOD ?= 1

BUILD := build$(VARIANT:%=/%)
BIN := $(if $(VARIANT),$(BUILD)/bin,bin)
include src/variants.mk

MODULES := libopencsd libzstd libelf libdw inih jansson capstone
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes $(WERROR)
OWN_CPPFLAGS = -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DCS_VERSION='"$(VERSION)"' \
	-DCS_DEBUGINFOD=$(DEBUGINFOD) -Isrc $(MODULE_CPPFLAGS)
OWN_CFLAGS := -std=gnu11 -pthread -ftree-vectorize -ffunction-sections -fdata-sections
MODULE_CPPFLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(MODULES) 2>/dev/null))
# OpenCSD's pkg-config file leaves out its C API.
LIBS := -lopencsd_c_api $(shell $(PKG_CONFIG) --libs $(MODULES) 2>/dev/null) -liberty
COMPILER = $(or $(VARIANT_CC),$(CC)) $(OWN_CFLAGS) $(CFLAGS) $(VARIANT_FLAGS)
LINK = $(COMPILER) -Wl,--as-needed -Wl,--gc-sections $(LDFLAGS) -o $@ $^

PROGRAMS := $(patsubst src/cmd/%.c,$(BIN)/%,$(wildcard src/cmd/cs-*.c))
SOURCES := $(filter-out src/cmd/cs-%.c,$(wildcard src/*/*.c))
ARCHIVE := $(BUILD)/libcs.a

.PHONY: all clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(PROGRAMS) $(BIN)/cs-script

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILER) $(OWN_CPPFLAGS) $(CPPFLAGS) $(WARNINGS) -MMD -MP -c -o $@ $<

$(ARCHIVE): $(SOURCES:%.c=$(BUILD)/%.o)
	rm -f $@
	$(AR) qcs $@ $^

$(PROGRAMS): $(BIN)/%: $(BUILD)/src/cmd/%.o $(ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) $(LIBS) $(LDLIBS)

$(BUILD)/bin/cs-script: bin/cs-script
	install -D $< $@

clean:
	rm -rf $(BUILD) $(PROGRAMS)

include tests/tests.mk
-include $(wildcard $(BUILD)/src/*/*.d $(BUILD)/tests/*/*.d)
