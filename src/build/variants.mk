# A variant builds in build/VARIANT, beside the plain build: make VARIANT=asan check.
# Names combine with a hyphen, as in arm64-static.
TRAITS := $(subst -, ,$(VARIANT))
KNOWN_TRAITS := clang asan tsan fuzz arm64 static newest
$(foreach trait,$(filter-out $(KNOWN_TRAITS),$(TRAITS)), \
	$(error no variant is called $(trait); choose from $(KNOWN_TRAITS)))

SANITIZE := -O1 -fno-omit-frame-pointer -fno-sanitize-recover=all -fsanitize
asan_FLAGS := $(SANITIZE)=address,undefined
tsan_FLAGS := $(SANITIZE)=thread
fuzz_FLAGS := $(SANITIZE)=address,undefined,fuzzer-no-link

ifneq ($(filter clang asan tsan fuzz,$(TRAITS)),)
CC := clang
endif

# Debian's arm64 libraries are unpacked under build/, so that the system gains no architecture.
ifneq ($(filter arm64,$(TRAITS)),)
SYSROOT := $(CURDIR)/build/sysroot
CC := aarch64-linux-gnu-gcc
AR := aarch64-linux-gnu-ar
PKG_CONFIG := PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) \
	PKG_CONFIG_LIBDIR=$(SYSROOT)/usr/lib/aarch64-linux-gnu/pkgconfig $(PKG_CONFIG)
EMULATOR := qemu-aarch64 -L $(SYSROOT)
# Even with --sysroot, the compiler would prefer its own copy of libc, which is older.
arm64_FLAGS := --sysroot=$(SYSROOT) -B$(SYSROOT)/usr/lib/aarch64-linux-gnu \
	-isystem $(SYSROOT)/usr/include/aarch64-linux-gnu -isystem $(SYSROOT)/usr/include
endif

# libdebuginfod has no static form, nor has xxHash's AVX2 code. OpenCSD is C++, which its pkg-config
# file does not say.
ifneq ($(filter static,$(TRAITS)),)
DEBUGINFOD := 0
override PKG_CONFIG += --static
static_FLAGS := -static -DXXH_DISPATCH_DISABLE_REPLACE
VARIANT_LIBS := -lzstd -lstdc++ -lm
endif

# Debian unstable's OpenCSD is built under build/, and linked statically.
ifneq ($(filter newest,$(TRAITS)),)
NEWEST_OPENCSD := $(CURDIR)/build/opencsd
OWN_CPPFLAGS += -isystem $(NEWEST_OPENCSD)/include
override LDFLAGS += -L$(NEWEST_OPENCSD)/lib
VARIANT_LIBS += -lstdc++
endif

VARIANT_FLAGS := $(foreach trait,$(TRAITS),$($(trait)_FLAGS))
