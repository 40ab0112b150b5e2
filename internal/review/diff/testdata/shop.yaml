name: shop
instructions: Buy things.
envelope: {result: data}
identityArguments: {userId: actor.id}
access:
  buyer: {require: actor.id != "", detail: Sign in.}
tools:
  - name: shop.order
    description: Order a product.
    aliases: [shop.buy]
    route: POST /products/{id}/orders
    input:
      type: object
      required: [id]
      properties:
        id: {type: string}
        count: {type: integer, maximum: 10}
        tags: {type: array, items: {type: string}}
    query: [tags]
    synonyms: {n: count}
    access: [buyer]
    rules:
      - {require: args.count < 5, detail: Too many.}
      - {require: args.id != "x", detail: Not for sale.}
    quotas: [{per: actor, rate: 60/m}]
  - name: shop.about
    description: Say what this is.
    answer: '"a shop"'
