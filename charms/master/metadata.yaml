name: leadline-master
summary: Kubernetes' control plane, with the root cause of any trouble in juju status
description: |
  Runs kube-apiserver, the controller manager and the scheduler, and CoreDNS in the
  cluster. It signs the nodes' certificates and keeps their Node objects. Each master
  is a node too, behind the same network checks as a worker.
assumes:
  - juju >= 3.3.1
provides:
  kube-control:
    interface: leadline-control
  cos-agent:
    interface: cos_agent
    optional: true
requires:
  etcd:
    interface: etcd
    limit: 1
  cloud:
    interface: leadline-cloud
    limit: 1
    optional: true
  certificates:
    interface: tls-certificates
    limit: 1
    optional: true
peers:
  cluster:
    interface: leadline-masters
extra-bindings:
  overlay:
storage:
  volumes:
    type: filesystem
    description: Holds the node's local volumes in place of the machine's own disk, so that they can outlive the unit.
    minimum-size: 1G
    multiple:
      range: 0-1
resources:
  payload:
    type: file
    filename: payload.tar.zst
    description: The master's programs and images, from `make payloads`.
  addons:
    type: file
    filename: addons.yaml
    description: Optional manifests to keep applied, as YAML or JSON, or a tar file of those and of Helm charts. An empty file removes them.
  images:
    type: file
    filename: images.tar
    description: Optional images to keep on each node of this application, as `docker save` or `ctr images export` writes them. An empty file lets them go.
