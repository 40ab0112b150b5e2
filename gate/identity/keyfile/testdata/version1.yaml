# The keys are mcpgate_ and then alice, old, bob and carol.
version: 1
keys:
  # Support
  - name: alice
    attributes: &support {team: support, level: 3, admin: no, code: 007, ratio: 1.50, paid: True}
    uid: u72ee4248b5db501f
    hash: sha256:0d4470a18f65639e9904ea2501c938648de782fb27adbf9c78813f1cd6a3fffa # on her laptop
    created: 2025-01-01T09:00:00Z
    expires: 2999-01-31
    previous:
      hash: sha256:220cda80960e923b871d8b966354fefdc00b51b9f52356095afb0941890a535f
      expires: 2025-01-02T09:00:00Z
  - name: bob@example.com
    attributes:
      <<: *support
      team: Zoë's team
    hash: sha256:be38465e86932cc21ab9ad0a01a1e21e553fb8b00cd5371eb494dee68daae3f1
  - name: carol
    hash: sha256:90c197c047aafb3e262467876beae51eb4ced9537ae4be4370ff49f25914f410
    revoked: 2025-03-01T00:00:00Z
