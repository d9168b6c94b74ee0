PYTHON ?= python3
# Test processes, 4 at most. Many tests wait more than they compute, so 4 pay even on two cores.
WORKERS ?= 4
BIN := .venv/bin
PIP_INSTALL := pip install --quiet --disable-pip-version-check
PYTEST := pytest -q -n $(WORKERS) --dist loadfile
FROM_SOURCE := PYTHONPATH=$(CURDIR)/protocol:$(CURDIR)/service
# Every role, library and stored format. The check of generated code needs the pinned ruff.
SAMPLE := -k "not checked_in_codecs" tests/docs tests/runtime tests/protocol tests/domain tests/recovery/test_released.py tests/view/test_api.py \
	tests/admin/test_api.py tests/client/test_trading.py tests/sandbox/test_replay.py
SOURCES := $(shell find protocol service -type f -not -path '*__pycache__*' -not -path '*.egg-info*')

.PHONY: install install-trained demo test test-long test-source test-oldest test-newest test-containers lint codecs bench drill clean

install: .venv/installed

.venv/tools: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python tools/requirements.py dev > .venv/requirements.txt
	$(BIN)/$(PIP_INSTALL) -c constraints.txt -r .venv/requirements.txt
	@touch $@

# The compiled package goes into .venv, never beside the source, where it would shadow later edits.
.venv/installed: .venv/tools setup.py $(SOURCES)
	@echo "Compiling the cores; this takes a minute or two."
	$(BIN)/$(PIP_INSTALL) --no-build-isolation --no-deps --force-reinstall .
	@touch $@

# As in the image: faster, but compiled twice. It needs GCC.
install-trained: .venv/tools
	sh tools/install_trained.sh $(BIN) --no-build-isolation
	@touch .venv/installed

demo: install
	@$(BIN)/gapless demo

# Compiled integers wrap and interpreted ones do not, so the cores are tested both ways.
# The tests of transfer ids lower a limit that compiled code has built in.
test: install
	$(BIN)/$(PYTEST) -m "not long and not namespace" $(ARGS)
	$(FROM_SOURCE) $(BIN)/$(PYTEST) -m "not long" tests/protocol tests/domain tests/engine tests/history/test_transfer_ids.py

# ccxt and python-binance pin libraries of their own. Without this environment their tests skip.
build/web-clients: tests/web/clients/requirements.txt
	$(PYTHON) -m venv --clear $@
	$@/bin/$(PIP_INSTALL) --no-compile -r $<

# The rest. Those marked `namespace` skip unless this runs as root, in a network namespace that holds just loopback.
test-long: install
	$(BIN)/$(PYTEST) -m "long or namespace" $(ARGS)

test-source: .venv/tools
	$(FROM_SOURCE) $(BIN)/$(PYTEST) $(ARGS)

# Each dependency at its declared minimum, from source. Give it the oldest Python, as PYTHON=python3.11.
test-oldest:
	$(PYTHON) -m venv --clear build/oldest
	build/oldest/bin/python tools/requirements.py --oldest dev > build/oldest/requirements.txt
	build/oldest/bin/$(PIP_INSTALL) -r build/oldest/requirements.txt
	$(FROM_SOURCE) build/oldest/bin/$(PYTEST) $(SAMPLE)

# The latest of each, as `pip install` gives them. A copy is compiled, so that `make install` reuses none of it.
test-newest:
	$(PYTHON) -m venv --clear build/newest
	mkdir build/newest/source && cp -R README.md pyproject.toml setup.py protocol service build/newest/source
	MYPYC_OPT_LEVEL=0 build/newest/bin/$(PIP_INSTALL) "build/newest/source[dev]"
	build/newest/bin/$(PYTEST) $(SAMPLE)

# Needs podman and root. BUILD_ARGS goes to `podman build`, such as --build-arg BASE=...
test-containers: .venv/tools
	$(BIN)/$(PIP_INSTALL) "podman-compose>=1.3"
	podman build --format docker $(BUILD_ARGS) --tag localhost/gapless-check .
	podman build $(BUILD_ARGS) --tag localhost/gapless-check-prometheus --file tests/deploy/prometheus.Dockerfile tests/deploy
	unshare --net sh -c 'ip link set lo up && $(MAKE) test-source WORKERS=0 ARGS="tests/deploy/containers.py $(ARGS)"'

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
