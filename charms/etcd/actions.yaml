explain:
  description: >-
    Say what is wrong and what to do. Then show each flag, up or down and why, and the settings that each program runs
    with. A unit that is blocked, other than by an option, leaves the settings out.
  params:
    full:
      type: boolean
      default: false
      description: Always show the settings, and add the result json, which has the flags and the cause for programs.
  additionalProperties: false
inventory:
  description: List this unit's certificates and keys, with issuer and end date, and each program's version. It shows no secret.
  parallel: true
  additionalProperties: false
check-network:
  description: Probe the peer port of every other member, now, and show the table.
  parallel: true
  additionalProperties: false
open-firewall:
  description: >-
    Let the cluster's members, and no others, through this machine's firewall on the cluster's ports. The rules are in
    the charm's own chains, follow the members, outlive a reboot and go with the unit.
  params:
    dry-run:
      type: boolean
      description: Only show the rules.
      default: false
    undo:
      type: boolean
      description: Take the rules away again.
      default: false
  additionalProperties: false
health:
  description: Show each member's role, revision and size. Fails without quorum, with a member down, or with an alarm.
  parallel: true
  additionalProperties: false
snapshot:
  description: Save a snapshot, verify it, and copy it to the S3 store if one is set. Returns its path, sum and revision.
  parallel: true
  params:
    target:
      type: string
      description: >-
        The folder to save it in, in place of the member's own. The file belongs to the folder's owner, so
        /home/ubuntu suits juju scp.
  additionalProperties: false
list-snapshots:
  description: List the snapshots on this machine and in the S3 store, and the earlier data that was put aside.
  parallel: true
  additionalProperties: false
restore:
  description: >-
    Replace the data of the whole cluster with a snapshot's. Run it on one unit; the others join that one again. The
    file is checked first, and each member keeps its old data aside.
  params:
    file:
      type: string
      description: A path on this machine, or a name or an s3:// URL that list-snapshots shows.
    sha256:
      type: string
      description: The sum that the file must have.
    foreign:
      type: boolean
      description: Accept a snapshot of another cluster, although this one holds data.
      default: false
  required: [file]
  additionalProperties: false
rebuild:
  description: >-
    After quorum is lost for good, start the cluster again from this member's data. The others are asked over Juju first,
    and nothing changes if one has quorum or newer data. They join it again, and keep their old data aside.
  params:
    force:
      type: boolean
      description: Ask nobody, and have even members with quorum put their data aside. This ends a split.
      default: false
    from:
      type: string
      description: Use earlier data instead, by the name that list-snapshots shows. This also undoes a restore.
  additionalProperties: false
compact:
  description: Drop the history before a revision. Only defrag gives the space back.
  parallel: true
  params:
    revision:
      type: integer
      description: The oldest revision to keep. The default is the current one.
      minimum: 1
    physical:
      type: boolean
      description: Wait until the history is gone from the database.
      default: true
  additionalProperties: false
defrag:
  description: Give free space back on every member, one at a time and the leader last. A member does not serve meanwhile.
  parallel: true
  additionalProperties: false
alarm-list:
  description: List the alarms, each with the member that raised it.
  parallel: true
  additionalProperties: false
alarm-disarm:
  description: Clear every alarm. Fails while a member's database is still over its quota.
  additionalProperties: false
package-client-credentials:
  description: >-
    Write a new client key and certificate, the CA and settings for etcdctl to /home/ubuntu/etcd_credentials.tar.gz.
    They give full access for a year, or until revoke-client-credentials is given the id that this returns.
  additionalProperties: false
revoke-client-credentials:
  description: >-
    Take back what package-client-credentials gave. No restore undoes it. The members restart one at a time, which ends
    the watches that are open.
  params:
    id:
      type: string
      description: The id of one package, unnumbered for all that came without an id, or all.
  required: [id]
  additionalProperties: false
rotate-certificates:
  description: Issue the certificates of every member and related client again now. No member restarts.
  additionalProperties: false
rotate-ca:
  description: >-
    Replace etcd's CA, one member and one master at a time. The status shows progress. Packaged credentials from before it
    end with the old CA. Run it on the leader.
  params:
    grace-hours:
      type: integer
      default: 0
      minimum: 0
      maximum: 8760
      description: How long the old CA counts after all is reissued. Run the action again to change that.
  additionalProperties: false
pre-upgrade-check:
  description: Show what an upgrade of the members would do, and list what stands in its way. It changes nothing.
  additionalProperties: false
upgrade:
  description: >-
    Move this unit to the payload that its status calls ready, and back if that does not become healthy. The status
    shows progress.
  params:
    timeout:
      type: [string, integer]
      description: How long a unit may take to become healthy before it goes back, in seconds or as in 5m.
      default: 5m
    force:
      type: boolean
      description: Go ahead in spite of what pre-upgrade-check finds unhealthy. The rules for versions still hold.
      default: false
  additionalProperties: false
upgrade-cluster:
  description: >-
    Take a snapshot, and upgrade the members one at a time.
    A unit that fails goes back and halts the rest. Run it on the leader, and again to resume.
  params:
    snapshot:
      type: boolean
      description: Have etcd save a snapshot first.
      default: true
    timeout:
      type: [string, integer]
      description: How long a unit may take to become healthy before it goes back, in seconds or as in 5m.
      default: 5m
    force:
      type: boolean
      description: Go ahead in spite of what pre-upgrade-check finds unhealthy. The rules for versions still hold.
      default: false
  additionalProperties: false
pause-upgrade:
  description: Let the units that are upgrading finish, and begin no other. Run it on the leader.
  additionalProperties: false
