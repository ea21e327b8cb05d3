name: leadline-etcd
summary: etcd for Kubernetes, which proves the network before a member joins
description: |
  Runs an etcd cluster of one, three or five members with its own CA. A member joins
  as a learner, after real packets have proved the peer port both ways, and leaves
  the member list before it stops. Snapshots are scheduled and verified.
assumes:
  - juju >= 3.3.1
provides:
  db:
    interface: etcd
  cos-agent:
    interface: cos_agent
    optional: true
requires:
  cloud:
    interface: leadline-cloud
    limit: 1
    optional: true
peers:
  cluster:
    interface: leadline-etcd-peers
storage:
  data:
    type: filesystem
    description: Holds the data and the snapshots in place of /var/lib/etcd, and outlives the unit. Attach it when the unit is added.
    minimum-size: 1G
    multiple:
      range: 0-1
resources:
  payload:
    type: file
    filename: payload.tar.zst
    description: etcd and its tools, from `make payloads`.
