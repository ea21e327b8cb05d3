options:
  credentials-secret:
    type: secret
    description: |
      A Juju secret with the cloud's credentials, in place of `juju trust`. It needs provider too, and must be
      granted to this application. It is the only way for OpenNebula and for manual machines. Its keys are:
      for gce, file (a service account's JSON key);
      for ec2, access-key and secret-key;
      for openstack, username, password, tenant-name and domain-name, or application-credential-id and application-credential-secret;
      for opennebula, username and password.
      Each may have ca-cert, for an API with a private CA.
  provider:
    type: string
    default: ""
    description: The cloud that credentials-secret is for, one of gce, ec2, openstack and opennebula.
  endpoint:
    type: string
    default: ""
    description: |
      The URL of the cloud's API: Keystone's for OpenStack, and the XML-RPC one for OpenNebula. It replaces that of
      the model's cloud. GCE and EC2 need none.
  region:
    type: string
    default: ""
    description: The region, for EC2 and OpenStack. It replaces that of the model's cloud.
  controller-manager:
    type: boolean
    default: true
    description: |
      Have the masters run the cloud's controller manager, which gives Services of type LoadBalancer their address.
      The integrator tags the nodes' machines as that one needs. With false it changes the cloud only after
      repair-firewall, and no credentials leave this application.
  controller-image:
    type: string
    default: ""
    description: The controller manager's image. By default it is the cloud's own, for the cluster's release of Kubernetes.
  load-balancer-network:
    type: string
    default: ""
    description: |
      Where Services get their addresses. On OpenStack it is the ID of an external network, which the controller
      otherwise looks for. On OpenNebula it is the name of a virtual network, by default that of the nodes.
  router-template:
    type: string
    default: virtual-router
    description: On OpenNebula, the VM template of the virtual router that serves as the load balancer.
