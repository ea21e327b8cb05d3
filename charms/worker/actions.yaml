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
pause:
  description: >-
    Cordon the node and drain it as disruption budgets allow. The status shows progress. It refuses if a pod or its
    data would be lost.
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
pre-upgrade-check:
  description: Show what an upgrade of this worker would do, and list what stands in its way. It changes nothing.
  additionalProperties: false
upgrade:
  description: >-
    Move this unit to the payload that its status calls ready, and back if that does not become healthy. The status
    shows progress.
  params:
    drain:
      type: boolean
      description: Move a worker's pods away first. Kubernetes asks for this before a new minor release.
      default: true
    drain-timeout:
      type: [string, integer]
      description: How long a worker's pods may take to leave before its upgrade is given up, in seconds or as in 10m.
      default: 10m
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
