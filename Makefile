# The commands need only go build. This is for the one part that needs a C compiler, and for releases.
OUT ?= .

# Go knows best what is out of date.
.PHONY: libdrmaa.so
libdrmaa.so:
	CGO_ENABLED=1 go build -tags libdrmaa -buildmode=c-shared -o '$(OUT)/libdrmaa.so' ./cmd/libdrmaa
	@rm -f '$(OUT)/libdrmaa.h'

# Archives, Debian packages and checksums, in dist/. For what DIST may hold, see: go run ./packaging -help
.PHONY: dist
dist:
	go run ./packaging $(DIST)
