apiVersion: example.com/v1
kind: QueueSet
metadata:
  name: shop
spec:
  queues:
    orders: { retentionHours: 72 }
    mail: {}
