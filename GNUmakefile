# make [setup] [VARIANT=NAME] [GOAL...], where setup first installs what the goals need.
#
#   all demo clean                       here
#   install uninstall dist deb static    src/build/release.mk
#   check check-slow fuzz lint           tests/tests.mk
#   bench bench-cores                    tests/tests.mk
VERSION := 1.1.0

CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
DEBUGINFOD ?= 1

BUILD := build$(VARIANT:%=/%)
BIN := $(if $(VARIANT),$(BUILD)/bin,bin)
PROGRAMS := $(patsubst src/cmd/%.c,$(BIN)/%,$(wildcard src/cmd/cs-*.c))
SOURCES := $(filter-out src/cmd/cs-%.c,$(wildcard src/*/*.c src/*/*/*.c))
ARCHIVE := $(BUILD)/libcs.a

MODULES := libopencsd libzstd libelf libdw inih jansson capstone zlib libxxhash
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes $(WERROR)
OWN_CPPFLAGS = -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DCS_VERSION='"$(VERSION)"' \
	-DCS_DEBUGINFOD=$(DEBUGINFOD) -Isrc \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(MODULES) 2>/dev/null))
OWN_CFLAGS := -std=gnu11 -pthread -ftree-vectorize -ffunction-sections -fdata-sections
# OpenCSD's pkg-config file leaves out its C API.
LIBS = -lopencsd_c_api $(shell $(PKG_CONFIG) --libs $(MODULES)) -liberty $(VARIANT_LIBS)
COMPILER = $(CC) $(OWN_CFLAGS) $(CFLAGS) $(VARIANT_FLAGS)
LINK = $(COMPILER) -Wl,--as-needed -Wl,--gc-sections $(LDFLAGS) -o $@ $^

.PHONY: all demo clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(PROGRAMS) $(BIN)/cs-script

include src/build/variants.mk src/build/setup.mk src/build/release.mk tests/tests.mk
-include $(wildcard $(BUILD)/src/*/*.d $(BUILD)/src/*/*/*.d $(BUILD)/tests/*/*.d)

$(BUILD)/%.o: %.c | $(BUILD)/ready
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

demo: all
	@PATH="$(abspath $(BIN)):$$PATH" fixtures/demo/run

clean:
	rm -rf $(BUILD) $(PROGRAMS)
