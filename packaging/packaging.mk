# The .deb and the tarball. docs/install.md describes them.

DIST := $(BUILD)/dist
STAGE := $(BUILD)/stage
TARBALL_NAME := gputap-$(VERSION)-linux-$(shell uname -m)

library_file = $(shell $(CC) -print-file-name=$(1))
STATIC_LIBRARIES = $(filter /%,$(foreach name,$(filter-out -lm -ldl,$(sort $(filter -l%,$(COLLECTOR_LIBS)))), \
	$(call library_file,lib$(name:-l%=%).a)))

# $(call stage,DESTDIR,PREFIX)
define stage
	+$(MAKE) --no-print-directory -s install DESTDIR=$(1) PREFIX=$(2)
	strip --strip-unneeded --remove-section=.comment $(1)$(2)/bin/gputap $(1)$(2)/lib/libgputap.so
	packaging/add-licences $(1)$(2)/share/doc/gputap/licences $(STATIC_LIBRARIES)
endef

.PHONY: dist packages

dist:
	@scripts/setup dist
	@$(MAKE) --no-print-directory -s -j$(shell nproc) packages
	@ls $(DIST)/*

# The packages alone, without set-up.
packages: all
	rm -rf $(STAGE) $(DIST)
	mkdir -p $(DIST)
	$(call stage,$(STAGE)/deb,/usr)
	chmod -R u=rwX,go=rX $(STAGE)
	umask 022 && packaging/make-deb $(STAGE)/deb $(VERSION) $(DIST)
	$(call stage,$(STAGE),/opt/gputap)
	mv $(STAGE)/opt/gputap $(STAGE)/$(TARBALL_NAME)
	chmod -R u=rwX,go=rX $(STAGE)
	umask 022 && packaging/make-tarball $(STAGE)/$(TARBALL_NAME) $(DIST) \
		$(call library_file,libmicrohttpd.so.12)
