# Short names for the common jobs. CMake does the building; CONTRIBUTING.md lists the targets.
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
FUZZ_SECONDS ?= 10
FUZZ_CFLAGS ?= -O1 -g1
CMAKE_FLAGS ?=
BENCH ?=

MAKEFLAGS += --no-print-directory
CTEST = ctest --output-on-failure --no-tests=error -j $(JOBS)

.PHONY: all setup demo test offline test-offline bench install package lint format fuzzers fuzz clean
.NOTPARALLEL:

all:
	@command -v cmake >/dev/null && cmake -S . -B $(BUILD) $(CMAKE_FLAGS) --log-level=WARNING || \
	    { echo "Cannot configure the build. 'make setup' installs what it needs." >&2; exit 1; }
	@cmake --build $(BUILD) -j $(JOBS)

setup:
	@scripts/install-packages build

# needs-a+b installs the packages of the jobs a and b, before anything is built.
needs-%:
	@scripts/install-packages build $(subst +, ,$*)

demo: setup all
	$(BUILD)/bin/weft run -q --overwrite -o $(BUILD)/demo -- $(BUILD)/examples/mandelbrot
	$(BUILD)/bin/weft report $(BUILD)/demo

test: needs-test all
	cd $(BUILD) && $(CTEST)
	@grep -h '^SKIPPED' $(BUILD)/Testing/Temporary/LastTest.log || true

# What a machine without an agent for its CPU builds.
offline:
	@$(MAKE) all BUILD=$(BUILD)-offline CMAKE_FLAGS='$(CMAKE_FLAGS) -DWEFT_RECORDER=OFF'
	$(BUILD)-offline/bin/weft report --show summary tests/fixtures/v1

test-offline: offline
	cd $(BUILD)-offline && $(CTEST)

bench: needs-bench all
	python3 bench/run.py --weft $(BUILD)/bin/weft $(BENCH)

install: all
	cmake --install $(BUILD) --prefix '$(PREFIX)'

package: needs-package all
	cd $(BUILD) && cpack

lint: needs-test+lint all
	scripts/lint $(BUILD)

format:
	scripts/lint --format

fuzzers: needs-fuzz
	@CC=clang cmake -S . -B $(BUILD)-fuzz $(CMAKE_FLAGS) --log-level=WARNING \
	    -DWEFT_FUZZ=ON -DWEFT_FUZZ_SECONDS=$(FUZZ_SECONDS) -DCMAKE_C_FLAGS_RELWITHDEBINFO='$(FUZZ_CFLAGS)'
	@cmake --build $(BUILD)-fuzz -j $(JOBS) --target fuzzers

fuzz: fuzzers
	cd $(BUILD)-fuzz && $(CTEST) -L fuzz

clean:
	rm -rf $(BUILD) $(BUILD)-offline $(BUILD)-fuzz
