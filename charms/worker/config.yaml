options:
  labels:
    type: string
    default: ""
    description: >-
      Labels for each Node, as key=value, separated by spaces or commas. A label that leaves this option leaves the
      Node.
  register-with-taints:
    type: string
    default: ""
    description: >-
      Taints for each Node, as key[=value]:Effect. They follow this option for the life of the Node.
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
