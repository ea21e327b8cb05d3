apiVersion: v2
name: hello
description: A web server that answers with its pod's name, over HTTPS through the ingress.
version: 1.0.0
