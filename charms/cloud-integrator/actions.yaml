explain:
  description: Say what is wrong and what to do. Then show each flag, up or down, and why.
  params:
    full:
      type: boolean
      default: false
      description: Add the result json, which has the flags and the cause for programs.
  additionalProperties: false
inventory:
  description: List this unit's certificates and keys, with issuer and end date, and each program's version. It shows no secret.
  parallel: true
  additionalProperties: false
audit-firewall:
  description: >-
    Show every flow that the cluster needs, the cloud's rule that decides it, and what is missing as commands of the
    cloud's own CLI.
  additionalProperties: false
repair-firewall:
  description: >-
    Open the cloud's firewall between the cluster's members, and to no others. The rules are the integrator's own,
    take in units that are added later, and go with the application.
  params:
    ports:
      type: string
      description: '"all", since nobody can list the ports of workloads ahead, or "cluster" for just the cluster''s own.'
      default: all
    dry-run:
      type: boolean
      description: Only show the changes.
      default: false
  additionalProperties: false
purge:
  description: >-
    Take away what repair-firewall made, and with controller-manager=false the controller's tags too. The cluster
    stops working if nothing else allows its traffic.
  params:
    dry-run:
      type: boolean
      description: Only show the changes.
      default: false
  additionalProperties: false
