# A variant builds in build/VARIANT, beside the plain build: make VARIANT=asan check.
# Names combine with a hyphen, as in clang-asan.
TRAITS := $(subst -, ,$(VARIANT))

SANITIZE := -O1 -fno-omit-frame-pointer -fno-sanitize-recover=all -fsanitize

clang_CC := clang
asan_CC := clang
asan_FLAGS := $(SANITIZE)=address,undefined
tsan_CC := clang
tsan_FLAGS := $(SANITIZE)=thread
fuzz_CC := clang
fuzz_FLAGS := $(SANITIZE)=address,undefined,fuzzer-no-link

VARIANT_CC := $(lastword $(foreach trait,$(TRAITS),$($(trait)_CC)))
VARIANT_FLAGS := $(foreach trait,$(TRAITS),$($(trait)_FLAGS))
