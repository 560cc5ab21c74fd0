# What each goal and variant needs of Debian. Only `make setup` installs anything.

# HEADER:PACKAGE
LIBRARIES := opencsd/c_api/opencsd_c_api.h:libopencsd-dev zstd.h:libzstd-dev libelf.h:libelf-dev \
	elfutils/libdw.h:libdw-dev ini.h:libinih-dev jansson.h:libjansson-dev \
	capstone/capstone.h:libcapstone-dev libiberty/demangle.h:libiberty-dev \
	zlib.h:zlib1g-dev xxhash.h:libxxhash-dev \
	$(if $(filter 1,$(DEBUGINFOD)),elfutils/debuginfod.h:libdebuginfod-dev)
LIBRARY_PACKAGES := $(foreach pair,$(LIBRARIES),$(lastword $(subst :, ,$(pair))))

all_PACKAGES := gcc libc6-dev pkgconf $(LIBRARY_PACKAGES)
clang_PACKAGES := clang
asan_PACKAGES := clang libclang-rt-dev
tsan_PACKAGES := $(asan_PACKAGES)
arm64_PACKAGES := gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
static_PACKAGES := g++ libbz2-dev liblzma-dev
newest_PACKAGES := g++ debian-archive-keyring
deb_PACKAGES := dpkg-dev
dist_PACKAGES := git
lint_PACKAGES := clang-format clang-tidy shellcheck mandoc mypy flake8 python3-numpy
bench_PACKAGES := $(arm64_PACKAGES) linux-perf time jq
bench-cores_PACKAGES := $(arm64_PACKAGES)
check_PACKAGES := $(arm64_PACKAGES) $(static_PACKAGES) $(deb_PACKAGES) $(dist_PACKAGES) \
	bats g++-aarch64-linux-gnu gcc-arm-linux-gnueabihf libc6-dev-armhf-cross \
	libopencsd-bin linux-perf autofdo llvm-19 bolt-19 clang lld clang-19 lld-19 lcov dwz \
	parallel rsync mandoc libdevel-nytprof-perl gdb-multiarch \
	python3 python3-numpy python3-pandas e2fsprogs \
	jq zstd xz-utils time procps protobuf-compiler libxml2-utils
check-slow_PACKAGES := $(check_PACKAGES)
test-programs_PACKAGES := $(check_PACKAGES)
fuzz_PACKAGES := $(asan_PACKAGES) $(arm64_PACKAGES) zstd

# Alone, setup prepares for the tests too.
SETUP_FOR := all $(TRAITS) $(or $(filter-out setup,$(MAKECMDGOALS)),check)
AFTER_SETUP := $(filter setup,$(MAKECMDGOALS))

.PHONY: setup

setup:
	@src/build/setup $(sort $(foreach name,$(SETUP_FOR),$($(name)_PACKAGES)))

$(BUILD)/ready: | $(AFTER_SETUP) $(SYSROOT) $(NEWEST_OPENCSD)
	@src/build/probe '$(PKG_CONFIG)' '$(CC)' '$(VARIANT_FLAGS) $(CPPFLAGS)' '$(MODULES)' $(LIBRARIES)
	@mkdir -p $(@D) && touch $@

$(CURDIR)/build/sysroot: | $(AFTER_SETUP)
	src/build/sysroot $@ $(sort $(LIBRARY_PACKAGES) libdebuginfod-dev) libc6-dev libbz2-dev liblzma-dev

$(CURDIR)/build/opencsd: | $(AFTER_SETUP)
	src/build/opencsd $@
