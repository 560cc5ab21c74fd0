PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
COMPLETIONDIR ?= $(DATADIR)/bash-completion/completions

# Where the system's Python looks under the prefix; or else where it would put a package there.
PYTHON ?= /usr/bin/python3
PYTHONDIR ?= $(or $(shell $(PYTHON) -c 'import site, sys, sysconfig; prefix = sys.argv[1]; \
	print(next((path for path in site.getsitepackages() if path.startswith(prefix + "/lib")), \
	sysconfig.get_path("purelib", "posix_prefix", {"base": prefix})))' "$(PREFIX)" 2>/dev/null), \
	$(PREFIX)/lib/python3/dist-packages)

include src/build/library.mk

NAMES := $(notdir $(PROGRAMS)) cs-script
PAGES := $(notdir $(wildcard man/*.[1357]))
page_path = "$(DESTDIR)$(MANDIR)/man$(subst .,,$(suffix $1))/$1"
DEMO_DIR = $(DESTDIR)$(DATADIR)/cs-pipe/demo
LIB_DIR = $(DESTDIR)$(LIBDIR)
PACKAGE_DIR = $(DESTDIR)$(PYTHONDIR)/cspipe

.PHONY: install install-library uninstall dist deb static

install: all $(if $(VARIANT),,install-library)
	install -D -t "$(DESTDIR)$(BINDIR)" $(NAMES:%=$(BIN)/%)
	$(foreach page,$(PAGES),install -D -m 644 man/$(page) $(call page_path,$(page)) &&) true
	$(foreach name,$(NAMES),install -D -m 644 src/build/completion.bash \
		"$(DESTDIR)$(COMPLETIONDIR)/$(name)" &&) true
	install -D -m 644 -t "$(DEMO_DIR)/bin" fixtures/demo/bin/demo
	install -m 644 fixtures/demo/perf.data fixtures/programs/demo.c "$(DEMO_DIR)"
	install fixtures/demo/run "$(DEMO_DIR)"

install-library: all
	install -D -m 644 -t "$(LIB_DIR)" $(BUILD)/$(SONAME) $(BUILD)/libcs-pipe.a
	ln -sf $(SONAME) "$(LIB_DIR)/libcs-pipe.so"
	install -D -m 644 -t "$(DESTDIR)$(INCLUDEDIR)" src/lib/cs-pipe.h
	sed 's|@INCLUDEDIR@|$(INCLUDEDIR)|; s|@LIBDIR@|$(LIBDIR)|; s|@VERSION@|$(VERSION)|' \
		src/lib/cs-pipe.pc.in | install -D -m 644 /dev/stdin "$(LIB_DIR)/pkgconfig/cs-pipe.pc"
	install -D -m 644 -t "$(DESTDIR)$(DATADIR)/cs-pipe/examples" src/lib/examples/*
	install -D -m 644 -t "$(PACKAGE_DIR)" src/python/cspipe/*.py src/python/cspipe/py.typed
	ln -sfr "$(LIB_DIR)/$(SONAME)" "$(PACKAGE_DIR)"
	$(if $(DESTDIR),,$(if $(filter /usr/%,$(LIBDIR)),-ldconfig))

uninstall:
	rm -f $(foreach name,$(SONAME) libcs-pipe.so libcs-pipe.a pkgconfig/cs-pipe.pc,"$(LIB_DIR)/$(name)")
	rm -f "$(DESTDIR)$(INCLUDEDIR)/cs-pipe.h"
	rm -rf "$(PACKAGE_DIR)"
	rm -f $(NAMES:%="$(DESTDIR)$(BINDIR)/%") $(NAMES:%="$(DESTDIR)$(COMPLETIONDIR)/%")
	rm -f $(foreach page,$(PAGES),$(call page_path,$(page)))
	rm -rf "$(DESTDIR)$(DATADIR)/cs-pipe"

dist: | $(AFTER_SETUP)
	@mkdir -p build
	git archive --prefix=cs-pipe-$(VERSION)/ -o build/cs-pipe-$(VERSION).tar.gz HEAD

deb: all
	$(if $(VARIANT),$(error make deb packages the plain build, for this machine's architecture))
	rm -rf build/deb
	$(MAKE) install PREFIX=/usr LIBDIR=/usr/lib/$$(dpkg-architecture -qDEB_HOST_MULTIARCH) \
		PYTHONDIR=/usr/lib/python3/dist-packages DESTDIR=build/deb/debian/cs-pipe
	src/build/deb build/deb $(VERSION) build

static: | $(AFTER_SETUP)
	$(MAKE) VARIANT=$(VARIANT:%=%-)static all
	@echo "The programs are in build/$(VARIANT:%=%-)static/bin."

# The compiler's list of what an object is made of leaves out the files of .incbin.
$(BUILD)/src/cmd/cs-gdb.o: src/gdb/connect.py
