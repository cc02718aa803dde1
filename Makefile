# The commands need only go build. This is for the one part that needs a C compiler.
OUT ?= .

# Go knows best what is out of date.
.PHONY: libdrmaa.so
libdrmaa.so:
	CGO_ENABLED=1 go build -tags libdrmaa -buildmode=c-shared -o '$(OUT)/libdrmaa.so' ./cmd/libdrmaa
	@rm -f '$(OUT)/libdrmaa.h'
