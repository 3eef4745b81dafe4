# kind applies this file, and fails if it is empty. boot-node has set up the network already.
apiVersion: v1
kind: ConfigMap
metadata: {namespace: kube-system, name: no-network-agent}
