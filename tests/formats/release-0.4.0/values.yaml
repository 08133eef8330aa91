certificates:
  caLifetime: 36500d
config:
  exempt:
    users: [robot]
  rules:
    force-delete: "off"
  trash:
    scope: auto
