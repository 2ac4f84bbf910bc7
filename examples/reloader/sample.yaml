apiVersion: v1
kind: Secret
metadata:
  name: database
stringData:
  password: not-a-real-one
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  colour: green
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  annotations:
    example.com/reload: "true"
spec:
  replicas: 0
  selector:
    matchLabels: { app: shop }
  template:
    metadata:
      labels: { app: shop }
    spec:
      containers:
        - name: app
          image: shop:1
          envFrom:
            - secretRef: { name: database }
            - configMapRef: { name: settings }
---
apiVersion: example.com/v1
kind: Reloader
metadata:
  name: default
spec: {}
