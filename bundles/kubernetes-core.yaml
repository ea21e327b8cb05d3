description: |
  The smallest Leadline cluster: the control plane and etcd on one machine,
  and a worker on another.
default-base: ubuntu@22.04

machines:
  "0":
    constraints: cores=2 mem=4G root-disk=16G
  "1":
    constraints: cores=2 mem=4G root-disk=16G

applications:
  kubernetes-master:
    charm: ../build/charms/leadline-master.charm
    resources:
      payload: ../build/payloads/master.tar.zst
    num_units: 1
    to: ["0"]
  etcd:
    charm: ../build/charms/leadline-etcd.charm
    resources:
      payload: ../build/payloads/etcd.tar.zst
    num_units: 1
    to: ["0"]
  kubernetes-worker:
    charm: ../build/charms/leadline-worker.charm
    resources:
      payload: ../build/payloads/worker.tar.zst
    constraints: cores=2 mem=4G root-disk=16G
    num_units: 1
    to: ["1"]

relations:
  - [kubernetes-master:kube-control, kubernetes-worker:kube-control]
  - [kubernetes-master:etcd, etcd:db]
