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
  description: Probe every server that this unit uses and every other node, now, and show the table.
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
get-kubeconfig:
  description: >-
    Return an administrator's kubeconfig, good for a year or until user-delete. It reads its key from a Juju secret, and so
    works for the model's administrators only. For one that needs no Juju, use juju-leadline kubeconfig.
  params:
    name:
      type: string
      description: Who it is for. The audit log shows it.
    recipient:
      type: string
      description: An age public key. The result is then `sealed`, a whole kubeconfig for that key alone, and Juju keeps no secret.
  additionalProperties: false
restart:
  description: Restart this master's API server, controller manager and scheduler, when no other master is restarting.
  additionalProperties: false
pause:
  description: >-
    Make this machine ready to be taken down: hand api-vip to another master, and cordon and drain the node. The status
    shows progress. It refuses if the cluster would be left with no API or etcd with no quorum, or if a pod or its data
    would be lost.
  params:
    delete-emptydir-data:
      type: boolean
      description: Let the drain evict pods that have an emptyDir, whose data is then lost.
      default: false
    force:
      type: boolean
      description: Also delete pods that have no controller, which do not come back, and pods that have an emptyDir.
      default: false
  additionalProperties: false
resume:
  description: Let pods onto a paused node again.
  additionalProperties: false
rotate-certificates:
  description: Issue every master's and node's certificates again now. Run it on the leader.
  additionalProperties: false
rotate-ca:
  description: >-
    Replace the cluster's CA and the front proxy's, one unit at a time. The status shows progress. Administrators'
    kubeconfigs from before it end with the old CA. Run it on the leader.
  params:
    grace-hours:
      type: integer
      default: 0
      minimum: 0
      maximum: 8760
      description: How long the old CA counts after all is reissued. Run the action again to change that.
    force:
      type: boolean
      default: false
      description: Begin although pods from before the last rotation still run. They may lose the API.
  additionalProperties: false
rotate-keys:
  description: >-
    Replace the service-account key and the Secrets' encryption key, one unit at a time, and write every Secret again. The
    status shows progress. Users' tokens from before it end with the old key. Run it on the leader.
  params:
    grace-hours:
      type: integer
      default: 0
      minimum: 0
      maximum: 8760
      description: How long tokens from the old key count after all is reissued, and at least 2 minutes. Run the action again to change that.
  additionalProperties: false
export-keys:
  description: >-
    Return the cluster's keys under a passphrase. A snapshot of etcd cannot be restored in a new model without them. Run
    it on the leader.
  params:
    secret:
      type: string
      description: The URI of a Juju secret, granted to this application, whose field passphrase has 12 characters or more.
  required: [secret]
  additionalProperties: false
start-afresh:
  description: >-
    Give up the cluster's data, and start again with the same keys on an etcd that is empty. The nodes then end all their
    pods. It deletes nothing in any etcd, and refuses one that holds a cluster.
  additionalProperties: false
smoke-test:
  description: >-
    Try the cluster with real pods on different nodes: exec, logs, pod to pod, a Service, DNS, a NodePort, and
    the pool and the ingress if they are on. It removes what it made.
  parallel: true
  additionalProperties: false
user-create:
  description: >-
    Create a user and return a kubeconfig for it, which reads its token from a Juju secret. For one to give away, use
    juju-leadline kubeconfig --user.
  params:
    name:
      type: string
      description: The user's name, which may be an e-mail address.
    role:
      type: string
      description: A ClusterRole to grant, such as view, edit, admin or cluster-admin. Without one the user has no rights yet.
    namespace:
      type: string
      description: Grant the role in this namespace only.
    days:
      type: integer
      description: How long the token lasts.
      default: 365
      minimum: 1
      maximum: 36500
    recipient:
      type: string
      description: An age public key. The result is then `sealed`, a whole kubeconfig for that key alone, and Juju keeps no secret.
  required: [name]
  additionalProperties: false
user-renew:
  description: >-
    Give a user a new token, and return a kubeconfig as user-create does. Its rights stay, and earlier tokens work until they
    end. Run it on the leader.
  params:
    name:
      type: string
      description: The user's name.
    days:
      type: integer
      description: How long the token lasts.
      default: 365
      minimum: 1
      maximum: 36500
    recipient:
      type: string
      description: An age public key. The result is then `sealed`, a whole kubeconfig for that key alone, and Juju keeps no secret.
  required: [name]
  additionalProperties: false
user-list:
  description: List the users that user-create made and the administrators' kubeconfigs, each with its role, namespace and end date.
  parallel: true
  additionalProperties: false
user-delete:
  description: Delete a user, or revoke an administrator's kubeconfig. It stops working within 10 seconds, and no restore brings it back.
  params:
    name:
      type: string
      description: The name, as user-list shows it.
  required: [name]
  additionalProperties: false
user-resume:
  description: Let a user in again who was suspended after a restore. Make sure first that it was not deleted after the snapshot.
  params:
    name:
      type: string
      description: The user's name.
  required: [name]
  additionalProperties: false
namespace-create:
  description: Create a namespace.
  parallel: true
  params:
    name:
      type: string
      description: The namespace's name.
  required: [name]
  additionalProperties: false
namespace-list:
  description: List the namespaces.
  parallel: true
  additionalProperties: false
namespace-delete:
  description: Delete a namespace and all that it holds. Those that the cluster itself uses are refused.
  parallel: true
  params:
    name:
      type: string
      description: The namespace's name.
  required: [name]
  additionalProperties: false
apply-manifest:
  description: >-
    Apply manifests once, in whatever order they are written. Juju shows them to all who may read the model. For a Secret, or
    to keep them applied, use the addons resource.
  parallel: true
  params:
    json:
      type: [string, object, array]
      properties: {} # Juju panics on an object whose schema has none.
      description: JSON or YAML, with any number of documents and Lists. For a file, pass --string-args json="$(cat FILE)".
  required: [json]
  additionalProperties: false
pre-upgrade-check:
  description: Show what an upgrade of the masters and workers would do, and list what stands in its way. It changes nothing.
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
    Take a snapshot of etcd, upgrade the masters one at a time, and then the workers.
    A unit that fails goes back and halts the rest. Run it on the leader, and again to resume.
  params:
    batch-size:
      type: integer
      description: How many workers upgrade at once.
      default: 1
      minimum: 1
      maximum: 1000
    drain:
      type: boolean
      description: Move a worker's pods away first. Kubernetes asks for this before a new minor release.
      default: true
    drain-timeout:
      type: [string, integer]
      description: How long a worker's pods may take to leave before its upgrade is given up, in seconds or as in 10m.
      default: 10m
    snapshot:
      type: boolean
      description: Have etcd save a snapshot first.
      default: true
    timeout:
      type: [string, integer]
      description: How long a unit may take to become healthy before it goes back, in seconds or as in 5m.
      default: 5m
    delete-emptydir-data:
      type: boolean
      description: Let the drain evict pods that have an emptyDir, whose data is then lost.
      default: false
    force:
      type: boolean
      description: >-
        Go ahead in spite of what pre-upgrade-check finds, and let the drain delete pods that have no controller or
        have an emptyDir. The rules for versions still hold.
      default: false
  additionalProperties: false
pause-upgrade:
  description: Let the units that are upgrading finish, and begin no other. Run it on the leader.
  additionalProperties: false
