apiVersion: example.com/v1
kind: Rollout
metadata:
  name: shop
spec:
  image: shop:1
  waves:
    - labels: { stage: canary }
    - labels: { stage: production }
