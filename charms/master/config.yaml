options:
  cluster-name:
    type: string
    default: ""
    description: >-
      The cluster's name. Empty means the model's name and the start of its UUID. It cannot change once the cluster
      exists.
  pod-cidr:
    type: string
    default: 10.244.0.0/16
    description: >-
      The IPv4 range for pods. For dual stack add an IPv6 range after a comma, here and in service-cidr.
      It cannot change once the cluster exists.
  node-cidr-mask-size:
    type: int
    default: 24
    description: >-
      The prefix length of each node's share of pod-cidr. It cannot change once the cluster exists.
  service-cidr:
    type: string
    default: 10.96.0.0/16
    description: >-
      The IPv4 range for Services, and for dual stack an IPv6 range from /108 to /124. It cannot change once the cluster exists.
  dns_domain:
    type: string
    default: cluster.local
    description: >-
      The cluster's DNS domain. It cannot change once the cluster exists.
  vxlan-port:
    type: int
    default: 4789
    description: >-
      The overlay's UDP port on every node. Pod traffic between nodes stops for a few seconds while it changes.
  enable-wireguard:
    type: boolean
    default: false
    description: >-
      Encrypt pods' traffic between nodes. It may change at any time: no node leaves the old path before all have proven the new.
  wireguard-port:
    type: int
    default: 51820
    description: >-
      WireGuard's UDP port on every node. Pod traffic between nodes stops for a few seconds if it changes while in use.
  cni:
    type: string
    default: built-in
    description: >-
      The pods' network. With calico, calico-vxlan, cilium or custom the built-in one is off, and yours arrives through addons.
      A cluster cannot change from built-in to another, or back.
  cni-ports:
    type: string
    default: ""
    description: >-
      What your own CNI needs between nodes, in place of the preset's list: up to eight of 179/tcp, 4789/udp and the like, ipip, gre and esp.
  enable-kube-proxy:
    type: boolean
    default: true
    description: Run kube-proxy on every node. Turn it off only for a CNI of your own that serves Services itself.
  mtu:
    type: int
    default: 0
    description: >-
      The largest packet that the network between nodes carries; pods get 50 bytes less, with WireGuard 60,
      and with dual stack over VXLAN 70. 0 means each node's
      interface's MTU. Running pods keep theirs until they are replaced.
  api-vip:
    type: string
    default: ""
    description: >-
      A free IPv4 address on the masters' network, which they keep on one whose API is ready. It goes into the API's
      certificate and into kubeconfigs. Most clouds do not carry such an address: use loadbalancer-ips there.
  load-balancer-cidrs:
    type: string
    default: ""
    description: >-
      Free IPv4 addresses on the workers' network for Services of type LoadBalancer, as in "10.0.0.64/28" or
      "10.0.0.70-10.0.0.79". MetalLB hands them out, and a worker answers for each.
  enable-ingress:
    type: boolean
    default: false
    description: >-
      Run Traefik for Ingresses and the Gateway API. Ports 80 and 443 answer on an address of load-balancer-cidrs, or
      without that on every worker.
  dns-upstream-nameservers:
    type: string
    default: ""
    description: >-
      The name servers that the cluster's DNS asks for outside names, as IPv4 addresses with or without a port. Empty
      means those of its nodes.
  dns-forward-zones:
    type: string
    default: ""
    description: >-
      Zones with name servers of their own, as in "corp.example=10.0.0.2,10.0.0.3 lab.example=10.1.0.2:5353" or as a
      YAML mapping.
  dns-hosts:
    type: string
    default: ""
    description: >-
      Names that the cluster's DNS answers itself, as the lines of a hosts file or as in "git.corp.example=10.0.0.9".
  loadbalancer-ips:
    type: string
    default: ""
    description: >-
      Addresses or names of a load balancer in front of the masters' port 6443. They go into the API's certificate,
      and the first into kubeconfigs. Nodes never need one.
  extra_sans:
    type: string
    default: ""
    description: >-
      More addresses and names for the API's certificate.
  allow-privileged:
    type: string
    default: "true"
    description: >-
      Whether pods may be privileged: true or false. auto means true.
  authorization-mode:
    type: string
    default: Node,RBAC
    description: >-
      The API's authorizers, in order. Node and RBAC must stay; Webhook and ABAC may be added, with their files in
      api-extra-args.
  authentication-config:
    type: string
    default: ""
    description: >-
      YAML that is merged over the API's AuthenticationConfiguration, such as a jwt list for OIDC.
  audit-policy:
    type: string
    default: ""
    description: >-
      A whole audit Policy in YAML. Empty records the metadata of changes and of reads of Secrets. The log is
      /var/log/kubernetes/audit.log.
  api-extra-args:
    type: string
    default: ""
    description: >-
      Extra flags for kube-apiserver, such as "v=2 feature-gates=A=true". They merge with the charm's own; one that
      the charm depends on is refused.
  controller-manager-extra-args:
    type: string
    default: ""
    description: >-
      Extra flags for kube-controller-manager, such as "v=2 feature-gates=A=true". They merge with the charm's own;
      one that the charm depends on is refused.
  scheduler-extra-args:
    type: string
    default: ""
    description: >-
      Extra flags for kube-scheduler, such as "v=2 feature-gates=A=true". They merge with the charm's own; one that
      the charm depends on is refused.
  api-ca:
    type: secret
    description: >-
      A Juju secret with an organisation's intermediate CA, in the fields certificate, private-key and, optionally,
      ca-chain. The certificate that the API shows to clients outside the cluster then chains to it. It lets nobody in.
  restore-keys:
    type: secret
    description: >-
      A Juju secret with the fields keys (from the action export-keys) and passphrase. Set at deploy time, it makes
      this the same cluster as the exported one.
  labels:
    type: string
    default: ""
    description: >-
      Labels for each Node, as key=value, separated by spaces or commas. A label that leaves this option leaves the
      Node.
  register-with-taints:
    type: string
    default: node-role.kubernetes.io/control-plane:NoSchedule
    description: >-
      Taints for each Node, as key[=value]:Effect. They follow this option for the life of the Node. Empty lets
      ordinary pods run on the masters, which gives a one-machine cluster.
  sysctl:
    type: string
    default: ""
    description: >-
      Kernel settings to keep in force, as a YAML mapping or as key=value pairs. Forwarding and bridge filtering are
      always on.
  kubelet-extra-args:
    type: string
    default: ""
    description: >-
      Extra flags for kubelet, such as "v=2 feature-gates=A=true". They merge with the charm's own; one that the
      charm depends on is refused.
  kubelet-extra-config:
    type: string
    default: ""
    description: >-
      YAML that is merged over the charm's KubeletConfiguration.
  proxy-extra-args:
    type: string
    default: ""
    description: >-
      Extra flags for kube-proxy, such as "v=2 feature-gates=A=true". They merge with the charm's own; one that the
      charm depends on is refused. A flag wins over its field in proxy-extra-config.
  proxy-extra-config:
    type: string
    default: ""
    description: >-
      YAML that is merged over the charm's KubeProxyConfiguration.
  ignore-checks:
    type: string
    default: ""
    description: >-
      Reason codes of checks that should not hold this application back, such as path-mtu. The status lists them
      while they are ignored.
  enable-network-policy:
    type: boolean
    default: true
    description: Enforce NetworkPolicy on every node. A node that cannot takes no new pods. With a preset for cni, that CNI does it instead.
  enable-local-storage:
    type: boolean
    default: true
    description: Provide local-path, a default StorageClass whose volumes are folders on the nodes. Turning it off deletes no volume.
  enable-metrics:
    type: boolean
    default: true
    description: Run metrics-server, for `kubectl top` and autoscalers.
  channel:
    type: string
    default: stable
    description: >-
      Which release of Kubernetes to take from the catalog: stable for the newest, a series such as "1.34", or a version such as
      1.34.3. Workers follow it. A change moves no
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
  registries:
    type: string
    default: ""
    description: >-
      Mirrors and private registries for every node, as YAML: a mapping from a registry's host to its mirrors (a list),
      its secret (the URI of a Juju secret with username, password and ca-cert) and http (true if it has no TLS).
  image-registry:
    type: string
    default: ""
    description: >-
      A registry, as HOST or HOST/PATH, that is tried first for the images of registry.k8s.io. The payload's own images
      are never pulled.
