explain:
  description: Show each flag, up or down and why, and the settings that each program runs with.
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
