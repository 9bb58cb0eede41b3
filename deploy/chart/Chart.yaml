apiVersion: v2
name: joiner
description: Runs joiner's node provisioning engine in an AKS cluster
type: application
version: 0.1.0
