apiVersion: v2
name: rouse
description: A reverse proxy that lets Linux sandboxes sleep when idle and wakes them inside the next request
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">= 1.30.0-0"
