apiVersion: example.com/v1
kind: Database
metadata:
  name: orders
spec:
  image: db:1
  storage: 1Gi
  resources:
    limits: { memory: 512Mi }
  template:
    spec:
      nodeSelector: { disk: ssd }
      containers:
        - name: database
          env: [{ name: LOG_LEVEL, value: debug }]
  backup:
    to: s3://backups/orders
