# Each input schema is both listed and enforced. It checks only the shape, because
# a well-formed value outside a tool's domain gets the decision INVALID_INPUT.
x-before: &before
  type: string
  description: "The grant as it is: empty, *, type://*, type://name, type://*.suffix or type://prefix.*"
x-after: &after {type: string, description: "The grant that would replace it, in the same form."}
x-type: &type {type: string, description: "The type of a service that is needed, such as mcp."}
x-name: &name {type: string, description: "Its name, such as weather or eu.weather."}
x-aliases: &aliases
  type: array
  maxItems: 256
  items:
    type: object
    required: [server, original_name, exposed_name]
    additionalProperties: false
    properties:
      server: {type: string, description: The server that has the tool.}
      original_name: {type: string, description: The tool's name on that server.}
      exposed_name: {type: string, description: The name that the agent calls.}
x-saved: &saved
  type: object
  required: [pages]
  additionalProperties: false
  properties:
    pages:
      type: array
      description: The exchanges in the order in which they were made. Leave it empty if none was saved.
      items:
        type: object
        required: [request_json, response_json]
        additionalProperties: false
        properties:
          request_json: {type: string, description: "The JSON-RPC tools/list request as it was sent, with its id and cursor."}
          response_json: {type: string, description: "Its response as it was received, with any nextCursor."}

assess_service_grant:
  title: Assess a grant change
  description: >-
    Check a change of a service grant before it is applied. It is ELIGIBLE if the new grant admits nothing new and
    still admits one request that is needed. A refusal gives its reason, and an example if the grant widens.
    This applies nothing.
  input:
    type: object
    required: [before, after, required_type, required_name]
    additionalProperties: false
    properties: {before: *before, after: *after, required_type: *type, required_name: *name}

assess_service_grant_change:
  title: Assess a grant change for several requests
  description: >-
    Check a change of a service grant against a list of requests that are all needed. first_counterexample is the
    index, from 0, of the first one lost. This applies nothing.
  input:
    type: object
    required: [before, after, required_requests]
    additionalProperties: false
    properties:
      before: *before
      after: *after
      required_requests:
        type: array
        description: 1 to 256 requests. Their order and any repeats are kept.
        items:
          type: object
          required: [type, name]
          additionalProperties: false
          properties: {type: *type, name: *name}

gooo_compare_alias_origin:
  title: Compare where a name leads
  description: >-
    Check whether a tool name that was chosen earlier now leads to another server or another tool. Give the whole
    table of names from then and from now. A text is at most 1,024 bytes. The answer does not authorise a call.
  input:
    type: object
    required: [target_alias, before, after]
    additionalProperties: false
    properties:
      target_alias: {type: string, description: The exposed name to look up.}
      before: *aliases
      after: *aliases

gooo_compare_saved_tool_definitions:
  title: Compare saved tool definitions
  description: >-
    Check whether a tool's definition has changed since it was approved, from saved tools/list exchanges. Read the
    state together with each side's page coverage: a tool that is not in an incomplete set is UNASSESSED.
    The answer does not authorise a call.
  input:
    type: object
    required: [target_name, before, after]
    additionalProperties: false
    properties:
      target_name: {type: string, description: The tool's name as its server lists it.}
      before: *saved
      after: *saved
