name: leadline-worker
summary: A Kubernetes node that proves its firewall and its CNI before it starts
description: |
  Runs containerd, kube-proxy, flannel and kubelet. kubelet starts only after real
  packets have proved the way to the API, the way back, the overlay and the pod
  network. The checks go on for as long as it runs, and juju status names what fails.
assumes:
  - juju >= 3.3.1
provides:
  cos-agent:
    interface: cos_agent
    optional: true
requires:
  kube-control:
    interface: leadline-control
    limit: 1
  cloud:
    interface: leadline-cloud
    limit: 1
    optional: true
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
    description: The worker's programs and images, from `make payloads`.
  images:
    type: file
    filename: images.tar
    description: Optional images to keep on each node of this application, as `docker save` or `ctr images export` writes them. An empty file lets them go.
