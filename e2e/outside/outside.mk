# The checks that need other people's tools. Those are pinned, and installed inside
# this clone, by micromamba, pip and npm.

OUTSIDE = e2e/outside
CONDA_PACKAGES = nodejs=24.16.0 golangci-lint=2.12.2 shellcheck=0.11.0 cosign=3.0.4 jq=1.8.1
CONDA = .tools/conda/installed
NPM = $(OUTSIDE)/node/node_modules/installed
SDKS = .tools/venv-sdk1/installed .tools/venv-sdk2/installed
SERVERS = .tools/venv-servers/installed
WITH_TOOLS = PATH="$(CURDIR)/.tools/conda/bin:$(CURDIR)/.tools/venv-lint/bin:$$PATH"
MYPY = $(WITH_TOOLS) mypy --config-file $(OUTSIDE)/python/pyproject.toml
SOURCES = git ls-files --cached --others --exclude-standard

.PHONY: outside packages project lint tools

tools: .tools/envoy $(NPM) $(SDKS) $(SERVERS) .tools/venv-lint/installed ## Install the pinned tools that CI's targets need, which each would otherwise install itself

outside: .tools/envoy $(NPM) $(SDKS) $(SERVERS) ## Run the official SDKs, MCP servers, the conformance suite, the Inspector, openssl, cosign, Chromium and Prometheus against the gateway
	go test -tags outside -count=1 $(TESTFLAGS) ./$(OUTSIDE) ./e2e/monitoring
	go test -tags outside -count=1 $(TESTFLAGS) -run 'TestRealPackages|TestTheRarerRefusals|TestComponents' ./host/runner/...

packages: build $(CONDA) project ## Have the notary judge popular npm packages, and print the table for its docs
	$(WITH_TOOLS) go run ./e2e/packages bin/mcpgate

project: build $(CONDA) ## Time the notary's check of a project with 530 npm packages
	$(WITH_TOOLS) go run ./e2e/project bin/mcpgate

lint: $(CONDA) $(NPM) $(SDKS) $(SERVERS) .tools/venv-lint/installed ## Lint and type-check the Go, Python, TypeScript and shell
	! gofmt -l $$($(SOURCES) '*.go') | grep .
	$(WITH_TOOLS) GOLANGCI_LINT_CACHE="$(CURDIR)/.tools/golangci-cache" golangci-lint run --allow-parallel-runners
	$(WITH_TOOLS) ruff check --no-cache
	$(WITH_TOOLS) ruff format --no-cache --check $$($(SOURCES) '*.py')
	$(MYPY) --cache-dir .tools/mypy-sdk1 --python-executable .tools/venv-sdk1/bin/python $$($(SOURCES) '*.py' ':!*/sdk2.py' ':!*/notes.py')
	$(MYPY) --cache-dir .tools/mypy-sdk2 --python-executable .tools/venv-sdk2/bin/python $(OUTSIDE)/python/sdk2.py
	$(MYPY) --cache-dir .tools/mypy-servers --python-executable .tools/venv-servers/bin/python $(OUTSIDE)/python/notes.py
	$(WITH_TOOLS) npm --prefix $(OUTSIDE)/node run --silent lint
	$(WITH_TOOLS) shellcheck .ci/run $$($(SOURCES) '*.sh')

$(CONDA): $(OUTSIDE)/outside.mk
	@command -v micromamba >/dev/null || { echo "Install micromamba (https://mamba.readthedocs.io), then run make again." >&2; exit 1; }
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D)" --override-channels --channel conda-forge $(CONDA_PACKAGES)
	touch $@

$(NPM): $(OUTSIDE)/node/package-lock.json $(CONDA)
	$(WITH_TOOLS) npm --prefix $(OUTSIDE)/node ci
	touch $@

.tools/venv-%/installed: $(OUTSIDE)/python/%.txt
	python3 -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@
