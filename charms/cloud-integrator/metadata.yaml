name: leadline-cloud-integrator
summary: Finds the rule that a cloud's firewall lacks, and brings the cloud's load balancers
description: |
  For GCE, EC2, OpenStack and OpenNebula. It judges the cloud's firewall against the
  traffic that the related units need, and tells a blocked unit which rule is missing.
  It repairs the firewall on request, and hands the masters the cloud's controller manager.
assumes:
  - juju >= 3.3.1
provides:
  cloud:
    interface: leadline-cloud
