# The checks of docs/connecting.md that need other people's tools.

CONNECT = e2e/connect

.PHONY: connect frameworks

outside: connect

connect: .tools/envoy .tools/venv-sdk2/installed ## Run the Python snippet of the docs
	go test -tags outside -count=1 $(TESTFLAGS) -run '^TestPythonSnippet$$' ./$(CONNECT)

frameworks: .tools/envoy .tools/connect-langchain/installed .tools/connect-crewai/installed ## Run the LangChain and CrewAI snippets of the docs; installs 1 GB
	go test -tags outside -count=1 $(TESTFLAGS) -run '^TestFrameworkSnippets$$' ./$(CONNECT)

# CrewAI's HTTP transport is broken before Python 3.12; docs/connecting.md says how.
.tools/connect-python/bin/python:
	micromamba create --quiet --yes --prefix "$(CURDIR)/.tools/connect-python" --override-channels --channel conda-forge python=3.12

.tools/connect-%/installed: $(CONNECT)/%.txt | .tools/connect-python/bin/python
	.tools/connect-python/bin/python -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --no-compile --requirement $<
	touch $@
