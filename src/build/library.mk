# libcs-pipe: src/lib, and what it needs of the programs' own reader.
SONAME := libcs-pipe.so.1
OBJCOPY ?= $(shell $(CC) -print-prog-name=objcopy)

LIBRARY_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard src/lib/*.c))
READER_OBJECTS := $(patsubst %.c,$(BUILD)/%.o, \
	$(wildcard src/base/*.c src/stream/*.c src/flow/*.c) src/image/name.c)
SOURCES := $(filter-out src/lib/%,$(SOURCES))

$(LIBRARY_OBJECTS) $(READER_OBJECTS): OWN_CFLAGS += -fPIC -fvisibility=hidden
$(BUILD)/tidy/src/lib/examples/%.ok $(BUILD)/src/lib/examples/%.o: OWN_CPPFLAGS += -Isrc/lib

# A variant has only the static library, which its tests use.
all: $(BUILD)/libcs-pipe.a $(if $(VARIANT),,$(BUILD)/$(SONAME))

# One object, of the code that the public names reach, with every other name made local. It
# does without xxHash's AVX2 forms, which that has only as a shared library.
$(BUILD)/libcs-pipe.o: $(LIBRARY_OBJECTS) $(READER_OBJECTS)
	$(CC) -r -nostdlib -Wl,--gc-sections -o $@ $^ \
		$$(grep -oE '\bcspipe_[a-z_]+\(' src/lib/cs-pipe.h | sed 's/^/-Wl,-u,/; s/($$//')
	$(OBJCOPY) --localize-hidden --strip-unneeded $@ \
		$(foreach f,64bits 64bits_withSeed,--redefine-sym XXH3_$f_dispatch=XXH3_$f)

$(BUILD)/libcs-pipe.a: $(BUILD)/libcs-pipe.o
	rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/$(SONAME): $(BUILD)/libcs-pipe.o
	$(LINK) -shared -Wl,-soname,$(SONAME) -Wl,-z,defs $(shell $(PKG_CONFIG) --libs libzstd libxxhash)
