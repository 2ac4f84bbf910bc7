# The Database is refused until its definition is ready, so apply this twice.
apiVersion: example.com/v1
kind: Definition
metadata:
  name: databases
spec:
  kind: Database
  defaults: { engine: postgres, size: small }
---
apiVersion: composite.example.com/v1
kind: Database
metadata:
  name: orders
spec:
  values: { size: large }
