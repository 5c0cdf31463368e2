rules:
  unpinned-uses:
    config:
      policies:
        # Our own action, in the workflow that users copy.
        patchmill/run-cost: ref-pin
        "*": hash-pin
