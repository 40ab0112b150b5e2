# A catalog that uses every feature, for this package's tests.
name: shop
instructions: Start with shop.search.
timeout: 1m
deduplicates: true
envelope: {result: data, errorCode: error.code}
identityArguments: {agentId: actor.id}
access:
  member: {require: 'actor.type == "member"', error: members_only, detail: Join first.}
  buyer: {require: policy.canBuy}
tools:
  - name: shop.search
    description: Find things for shop.order. Not at shop.example.
    aliases: [shop.find]
    route: GET /things
    public: true
    priority: low
    input:
      type: object
      properties:
        q: {type: string, x-mcp-header: Query}
        limit: {type: integer, minimum: 1, maximum: 100}
        tags: {type: array, items: {type: string}}
        near: {type: number}
        any: {}
    synonyms: {query: q}
    quotas: [{per: address, rate: 20/h}]
  - name: shop.order
    title: Order
    description: Order things.
    route: POST /carts/{cart}/orders
    idempotency: required
    timeout: 5s
    access: [member, buyer]
    query: [dryRun]
    defaults: {context: {}}
    input:
      type: object
      required: [cart]
      properties:
        cart: {type: [string, integer], description: "From\nshop.search"}
        dryRun: {type: boolean}
        context: {type: object}
        note: {type: [string, "null"]}
        speed: {enum: [slow, fast]}
        lines: {type: array, items: {$ref: "#/$defs/line"}}
      $defs:
        line:
          allOf:
            - type: object
              required: [sku]
              properties: {sku: {type: string}, count: {type: integer}}
    rules:
      - {require: 'sum(args.?lines.orValue([]).map(l, l.?count.orValue(1))) <= 10', detail: Order at most 10.}
      - {require: '!args.?context.rush.orValue(false) || policy.canRush', error: rush_denied, detail: No rush.}
      - {require: 'args.?lines.orValue([]).all(l, !("discount" in l))', detail: No discounts.}
  - name: shop.file
    description: Store a file.
    route: PUT /files/{name}.json?v=2
    body: all
    input: {type: object, required: [name], additionalProperties: false, properties: {name: {type: string}}}
  - name: shop.cancel
    description: Cancel an order.
    route: POST /orders/{id}/cancel
    body: none
    input: {type: object, required: [id], properties: {id: {}, agentId: {type: string}}}
    query: [agentId]
  - name: shop.whoami
    description: Say who is calling.
    answer: '{"args": args, "actor": actor.transformMap(k, v, v != "", v), "big": 9007199254740993, "list": [0.5, null]}'
