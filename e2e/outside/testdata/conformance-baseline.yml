# Checks that cannot apply to a server that offers only tools.
# The suite also fails if one of these starts to pass.
server:
  # These need a tool that asks the client for sampling, and no REST route can.
  - server-stateless:sep-2575-missing-capability-http-400
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  # These list prompts and resources, which the gateway does not advertise.
  - caching:sep-2549-prompts-list-caching-hints
  - caching:sep-2549-resources-list-caching-hints
  - caching:sep-2549-resources-templates-list-caching-hints
