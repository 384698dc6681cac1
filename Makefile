# Each target builds the environment that it needs, with the Python of .python-version where there
# is one. A board has an older python3, on which pip chooses the versions.
VERSION := $(shell cat .python-version)
PYTHON ?= $(if $(shell python$(VERSION) -V 2>/dev/null),python$(VERSION),python3)
PINS := $(if $(findstring Python $(VERSION).,$(shell $(PYTHON) -V)),--constraint constraints.txt)

DEMO := .venv-demo
DEV := .venv
OLD := .venv-old
INSTALL := -m pip install --quiet --disable-pip-version-check --no-compile
# Each takes whole files, whose tests share trained nets, and one core.
WORKERS := --numprocesses auto --maxprocesses 4 --dist loadfile
test test-all test-arm: export OMP_NUM_THREADS := 1

# What Raspberry Pi OS Bookworm and Jetson users have. The wheels end at Python 3.11, on Linux.
OLD_RUNTIMES := numpy==1.24.4 onnxruntime==1.16.3 tflite-runtime==2.14.0
OLD_PYTHON ?= python3.11
OLD_WHEELS_EXIST := $(shell $(OLD_PYTHON) -c 'import sys; print(sys.platform == "linux")' 2>/dev/null)
ifeq ($(OLD_WHEELS_EXIST),True)
ifndef EDGE_REID_OLD_PYTHON
export EDGE_REID_OLD_PYTHON := $(CURDIR)/$(OLD)/bin/python
test test-all: $(OLD)/.ready
endif
endif

.DEFAULT_GOAL := demo
.PHONY: demo test test-all test-arm lint

demo: $(DEMO)/.ready
	$(DEMO)/bin/edge-reid demo

test: $(DEV)/.ready
	$(DEV)/bin/python -m pytest $(WORKERS) -m "not matrix"

test-all: $(DEV)/.ready
	$(DEV)/bin/python -m pytest $(WORKERS) -m "matrix or not matrix"

test-arm: $(DEV)/.ready
	$(DEV)/bin/python -m pytest -m matrix tests/devices/test_arm.py -k "not (kernels and a72) and not arm-builtin and not builtin-tflite"

lint: $(DEV)/.ready
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy
	$(DEV)/bin/lint-imports

$(DEMO)/.ready: PACKAGES = $(PINS) --editable .
$(DEV)/.ready: PACKAGES = $(PINS) --editable ".[dev]"
# On Python 3.14 pip cannot resolve `serve` and `train` together: the TFLite converter caps
# typing-extensions below what FastAPI needs, though it works with the later one.
$(DEV)/.ready: LATER = $(PINS) --no-warn-conflicts --editable ".[serve]"
$(OLD)/.ready: PACKAGES = $(OLD_RUNTIMES) --editable .
$(OLD)/.ready: override PYTHON = $(OLD_PYTHON)

# The stamp comes last, so an install that was interrupted starts again.
$(DEMO)/.ready $(DEV)/.ready $(OLD)/.ready: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python $(INSTALL) $(PACKAGES)
	$(if $(LATER),$(@D)/bin/python $(INSTALL) $(LATER))
	touch $@
