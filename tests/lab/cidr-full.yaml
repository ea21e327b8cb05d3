# A bundle overlay for the fault cidr-full: the pod range holds one node's subnet.
applications:
  kubernetes-master:
    options:
      pod-cidr: 10.244.0.0/24
