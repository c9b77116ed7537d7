package: rouse
generate:
  models: true
output-options:
  skip-prune: true
  name-normalizer: ToCamelCaseWithInitialisms
  additional-initialisms: [GB, MB, MS, PID, PTY, RSS]
