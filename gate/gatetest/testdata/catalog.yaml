name: shop
instructions: Start with shop.search.
timeout: 20s
envelope: {result: data, errorCode: error.code, errorMessage: error.message}
access:
  member: {require: 'policy.member', error: members_only, detail: Join first.}
tools:
  - name: shop.search
    description: Finds things.
    aliases: [shop.find]
    route: GET /things
    input: {type: object, properties: {q: {type: string}}}
  - name: shop.buy
    description: Buys a thing that shop.search found.
    aliases: [shop.purchase]
    route: POST /orders
    idempotency: required
    access: [member]
    input: {type: object, properties: {thing: {type: integer}, note: {type: string}}}
  - name: shop.feed
    description: Shows news.
    route: GET /feed
    priority: low
  - name: shop.join
    description: Signs up.
    route: POST /members
    public: true
    quotas: [{per: address, rate: 2/h}]
  - name: shop.wave
    description: Says hello.
    route: POST /greetings
    public: true
    idempotency: none
