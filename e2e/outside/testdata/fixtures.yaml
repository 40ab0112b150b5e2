# The tools that the conformance suite looks for by name.
name: conformance-fixtures
tools:
  - name: test_simple_text
    description: Returns plain text.
    route: GET /text

  - name: test_error_handling
    description: Always fails.
    route: GET /failure

  # The suite calls these two to see that no request or log message comes back unasked.
  - name: test_streaming_elicitation
    description: Returns plain text, and elicits nothing.
    route: GET /text
  - name: test_logging_tool
    description: Returns plain text, and logs nothing.
    route: GET /text

  - name: test_mirrored_argument
    description: Takes an argument that clients repeat in a header.
    route: GET /text
    input:
      type: object
      required: [region]
      properties:
        region: {type: string, x-mcp-header: Region}

  - name: json_schema_2020_12_tool
    description: Has a schema whose 2020-12 keywords must all survive listing.
    answer: '{"accepted": true}'
    input:
      $schema: https://json-schema.org/draft/2020-12/schema
      type: object
      $defs:
        address:
          $anchor: addressDef
          type: object
          properties:
            street: {type: string}
            city: {type: string}
      properties:
        name: {type: string}
        address: {$ref: "#/$defs/address"}
        contactMethod: {type: string, enum: [phone, email]}
        phone: {type: string}
        email: {type: string}
      allOf:
        - anyOf: [{required: [phone]}, {required: [email]}]
      if: {required: [contactMethod], properties: {contactMethod: {const: phone}}}
      then: {required: [phone]}
      else: {required: [email]}
      additionalProperties: false
