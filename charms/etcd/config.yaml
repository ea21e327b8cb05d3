options:
  port:
    type: int
    default: 2379
    description: >-
      The TCP port for clients. A change restarts one member at a time, and related charms follow.
  management_port:
    type: int
    default: 2380
    description: >-
      The TCP port between members. Allow a new one in every firewall before changing it.
  heartbeat_interval:
    type: int
    default: 100
    description: >-
      Milliseconds between the leader's heartbeats: about the round trip between members.
  election_timeout:
    type: int
    default: 1000
    description: >-
      Milliseconds without a heartbeat before an election. At least 5 times heartbeat_interval, and at most 50000.
  snapshot_count:
    type: int
    default: 10000
    description: >-
      Transactions after which etcd shortens its Raft log. This is no backup; see snapshot-interval.
  quota:
    type: string
    default: 4GiB
    description: >-
      The size of database at which etcd refuses writes, from 1MiB to 100GiB.
  etcd-extra-args:
    type: string
    default: ""
    description: >-
      Extra flags for etcd, such as "log-level=warn". They merge with the charm's own; one that the charm depends on
      is refused.
  snapshot-interval:
    type: string
    default: 6h
    description: >-
      How often each member saves a verified snapshot, such as 30m, 6h or 1d, or "off".
  snapshot-retention:
    type: int
    default: 8
    description: >-
      How many of the newest scheduled snapshots to keep on each member and in the S3 store. Manual and final ones are never deleted.
  snapshot-days:
    type: int
    default: 14
    description: >-
      For how many days to keep each day's last scheduled snapshot as well. On a disk that is short of space the
      snapshots give way to etcd.
  s3-url:
    type: string
    default: ""
    description: >-
      Where to copy snapshots, as https://HOST/BUCKET/PREFIX, or s3://BUCKET/PREFIX for Amazon S3. The bucket must
      exist.
  s3-region:
    type: string
    default: ""
    description: >-
      The bucket's region. When empty, the store is asked.
  s3-credentials:
    type: secret
    description: >-
      A Juju secret with the fields access-key and secret-key, granted to this application.
  ignore-checks:
    type: string
    default: ""
    description: >-
      Reason codes of checks that should not hold this application back, such as disk-full. The status lists them
      while they are ignored.
  channel:
    type: string
    default: stable
    description: >-
      Which release of etcd to take from the catalog: stable for the newest, a series such as "3.6", or a version such as
      3.6.17. A change moves no
      running unit: the status says when an upgrade is ready.
  catalog:
    type: string
    default: ""
    description: >-
      Where releases come from when no payload is attached: an OCI repository, as HOST/NAME, or an HTTPS URL.
      leadline-catalog publishes one.
  catalog-credentials:
    type: secret
    description: >-
      A Juju secret with the catalog's username and password, its ca-cert, or both. Grant it to every application that
      downloads from the catalog.
