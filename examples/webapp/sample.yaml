apiVersion: v1
kind: Secret
metadata:
  name: blog
stringData:
  GREETING: hello
---
apiVersion: example.com/v1
kind: WebApp
metadata:
  name: blog
spec:
  image: blog:1
  secret: blog
