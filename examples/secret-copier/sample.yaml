apiVersion: v1
kind: Secret
metadata:
  name: registry
  namespace: default
  labels:
    example.com/shared: "true"
stringData:
  password: not-a-real-one
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
  labels:
    example.com/secrets-from: default
