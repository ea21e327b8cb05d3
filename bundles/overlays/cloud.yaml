# Adds the cloud integrator to either bundle. Deploy with --trust, or name credentials in its options.
# A cloud destroys a machine with its last unit, so etcd's data and the local volumes go on storage, which outlives it.
applications:
  etcd:
    storage: {data: 10G}
  kubernetes-master:
    storage: {volumes: 5G}
  kubernetes-worker:
    storage: {volumes: 10G}
  cloud-integrator:
    charm: ../../build/charms/leadline-cloud-integrator.charm
    num_units: 1
    to: ["0"]

relations:
  - [cloud-integrator:cloud, kubernetes-master:cloud]
  - [cloud-integrator:cloud, kubernetes-worker:cloud]
  - [cloud-integrator:cloud, etcd:cloud]
