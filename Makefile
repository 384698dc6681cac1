# Each target builds the environment that it needs. Choose another Python with PYTHON=python3.12.
PYTHON ?= python3

DEMO := .venv-demo
DEV := .venv
OLD := .venv-old
INSTALL := -m pip install --quiet --disable-pip-version-check --no-compile

# What Raspberry Pi OS Bookworm and Jetson users have. The wheels end at Python 3.11, on Linux.
OLD_RUNTIMES := numpy==1.24.4 onnxruntime==1.16.3 tflite-runtime==2.14.0
OLD_WHEELS_EXIST := $(shell $(PYTHON) -c \
	'import sys; print(sys.platform == "linux" and sys.version_info < (3, 12))')
ifeq ($(OLD_WHEELS_EXIST),True)
ifndef EDGE_REID_OLD_PYTHON
export EDGE_REID_OLD_PYTHON := $(CURDIR)/$(OLD)/bin/python
test test-all: $(OLD)/.ready
endif
endif

.DEFAULT_GOAL := demo
.PHONY: demo test test-all lint

demo: $(DEMO)/.ready
	$(DEMO)/bin/edge-reid demo

test: $(DEV)/.ready
	$(DEV)/bin/python -m pytest -m "not matrix"

test-all: $(DEV)/.ready
	$(DEV)/bin/python -m pytest -m "matrix or not matrix"

lint: $(DEV)/.ready
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy
	$(DEV)/bin/lint-imports

$(DEMO)/.ready: PACKAGES = --constraint constraints.txt --editable .
$(DEV)/.ready: PACKAGES = --constraint constraints.txt --editable ".[dev]"
$(OLD)/.ready: PACKAGES = $(OLD_RUNTIMES) --editable .

# The stamp comes last, so an install that was interrupted starts again.
$(DEMO)/.ready $(DEV)/.ready $(OLD)/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python $(INSTALL) $(PACKAGES)
	touch $@
