PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
COMPLETIONDIR ?= $(DATADIR)/bash-completion/completions

NAMES := $(notdir $(PROGRAMS)) cs-script
PAGES := $(notdir $(wildcard man/*.[157]))
page_path = "$(DESTDIR)$(MANDIR)/man$(subst .,,$(suffix $1))/$1"
DEMO_DIR = $(DESTDIR)$(DATADIR)/cs-pipe/demo

.PHONY: install uninstall dist deb static

install: all
	install -D -t "$(DESTDIR)$(BINDIR)" $(NAMES:%=$(BIN)/%)
	$(foreach page,$(PAGES),install -D -m 644 man/$(page) $(call page_path,$(page)) &&) true
	$(foreach name,$(NAMES),install -D -m 644 src/build/completion.bash \
		"$(DESTDIR)$(COMPLETIONDIR)/$(name)" &&) true
	install -D -m 644 -t "$(DEMO_DIR)/bin" fixtures/demo/bin/demo
	install -m 644 fixtures/demo/perf.data fixtures/programs/demo.c "$(DEMO_DIR)"
	install fixtures/demo/run "$(DEMO_DIR)"

uninstall:
	rm -f $(NAMES:%="$(DESTDIR)$(BINDIR)/%") $(NAMES:%="$(DESTDIR)$(COMPLETIONDIR)/%")
	rm -f $(foreach page,$(PAGES),$(call page_path,$(page)))
	rm -rf "$(DESTDIR)$(DATADIR)/cs-pipe"

dist: | $(AFTER_SETUP)
	@mkdir -p build
	git archive --prefix=cs-pipe-$(VERSION)/ -o build/cs-pipe-$(VERSION).tar.gz HEAD

deb: all
	$(if $(VARIANT),$(error make deb packages the plain build, for this machine's architecture))
	rm -rf build/deb
	$(MAKE) install PREFIX=/usr DESTDIR=build/deb/debian/cs-pipe
	src/build/deb build/deb $(VERSION) build

static: | $(AFTER_SETUP)
	$(MAKE) VARIANT=$(VARIANT:%=%-)static all
	@echo "The programs are in build/$(VARIANT:%=%-)static/bin."
