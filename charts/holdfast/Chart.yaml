apiVersion: v2
name: holdfast
description: "An admission webhook that makes storage leave in the safe order: workload, pod, claim, volume"
type: application
version: 0.5.0
appVersion: 0.5.0
# matchConditions are GA from 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [admission-webhook, storage, pvc, statefulset]
annotations:
  artifacthub.io/license: Apache-2.0
