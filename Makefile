PYTHON ?= python3
# Test processes beside the main one. More than none needs root on Linux.
WORKERS ?= 0
BIN := .venv/bin
SOURCES := $(shell find protocol service -type f -not -path '*__pycache__*' -not -path '*.egg-info*')

.PHONY: install demo test test-source test-containers lint codecs bench drill clean

install: .venv/installed

.venv/tools: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python tools/requirements.py dev > .venv/requirements.txt
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -r .venv/requirements.txt
	@touch $@

# The compiled package goes into .venv, never beside the source, where it would shadow later edits.
.venv/installed: .venv/tools setup.py $(SOURCES)
	@echo "Compiling the cores; this takes a few minutes the first time."
	@rm -rf build/lib*/gapless build/lib*/gapless_protocol
	$(BIN)/pip install --quiet --disable-pip-version-check --no-build-isolation --no-deps --force-reinstall .
	@touch $@

demo: install
	@$(BIN)/gapless demo

# Compiled integers wrap and interpreted ones do not, so the cores are tested both ways.
test: install
	$(BIN)/pytest -q -n $(WORKERS) --dist loadfile $(ARGS)
	$(MAKE) test-source ARGS="tests/protocol tests/domain tests/engine"

test-source: .venv/tools
	PYTHONPATH=$(CURDIR)/protocol:$(CURDIR)/service $(BIN)/pytest -q -n $(WORKERS) --dist loadfile $(ARGS)

# Needs podman and root. BUILD_ARGS goes to `podman build`, such as --build-arg BASE=...
test-containers: .venv/tools
	$(BIN)/pip install --quiet --disable-pip-version-check "podman-compose>=1.3"
	podman build --format docker $(BUILD_ARGS) --tag localhost/gapless-check .
	podman build $(BUILD_ARGS) --tag localhost/gapless-check-prometheus --file tests/deploy/prometheus.Dockerfile tests/deploy
	unshare --net sh -c 'ip link set lo up && $(MAKE) test-source ARGS="tests/deploy/containers.py $(ARGS)"'

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=protocol:service $(BIN)/lint-imports --no-cache

codecs: .venv/tools
	PYTHONPATH=protocol:service $(BIN)/python tools/generate_codecs.py

bench: install
	$(BIN)/python -m bench $(ARGS)

# Needs root: the hosts are network namespaces inside one made for the drill.
drill: install
	unshare --net sh -ec 'ip link set lo up; $(BIN)/python -m tests.cluster.drill $(ARGS)'

clean:
	rm -rf .venv build protocol/*.egg-info
