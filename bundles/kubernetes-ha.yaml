description: |
  A Leadline cluster that outlives the loss of any one machine: three with the
  control plane and etcd, and two workers.
default-base: ubuntu@22.04

machines:
  "0":
    constraints: cores=2 mem=8G root-disk=40G
  "1":
    constraints: cores=2 mem=8G root-disk=40G
  "2":
    constraints: cores=2 mem=8G root-disk=40G
  "3":
    constraints: cores=4 mem=8G root-disk=60G
  "4":
    constraints: cores=4 mem=8G root-disk=60G

applications:
  kubernetes-master:
    charm: ../build/charms/leadline-master.charm
    resources:
      payload: ../build/payloads/master.tar.zst
    constraints: cores=2 mem=8G root-disk=40G
    num_units: 3
    to: ["0", "1", "2"]
  etcd:
    charm: ../build/charms/leadline-etcd.charm
    resources:
      payload: ../build/payloads/etcd.tar.zst
    constraints: cores=2 mem=8G root-disk=40G
    num_units: 3
    to: ["0", "1", "2"]
  kubernetes-worker:
    charm: ../build/charms/leadline-worker.charm
    resources:
      payload: ../build/payloads/worker.tar.zst
    constraints: cores=4 mem=8G root-disk=60G
    num_units: 2
    to: ["3", "4"]

relations:
  - [kubernetes-master:kube-control, kubernetes-worker:kube-control]
  - [kubernetes-master:etcd, etcd:db]
