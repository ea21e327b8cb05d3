# Adds the cloud integrator to either bundle. Deploy with --trust, or name credentials in its options.
applications:
  cloud-integrator:
    charm: ../../build/charms/leadline-cloud-integrator.charm
    num_units: 1
    to: ["0"]

relations:
  - [cloud-integrator:cloud, kubernetes-master:cloud]
  - [cloud-integrator:cloud, kubernetes-worker:cloud]
  - [cloud-integrator:cloud, etcd:cloud]
