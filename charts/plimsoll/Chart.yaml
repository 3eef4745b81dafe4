apiVersion: v2
name: plimsoll
description: Load-aware pod placement and self-service quota for shared Kubernetes clusters
type: application
version: 0.2.0
appVersion: 0.2.0
# The "-0" admits providers' versions, such as v1.30.4-eks-a1b2c3, which read as pre-releases.
kubeVersion: ">=1.30.0-0"
keywords: [scheduler, quota, multi-tenancy]
