# Where the flaws lie whose advisories name a whole module. `make audit` counts one only if a program calls into these packages.

# Juju's controller. juju-leadline is a client.
- advisories: [GO-2025-3804, GO-2025-3806, GO-2026-4777, GO-2026-4778, GO-2026-4781, GO-2026-4924, GO-2026-5228, GO-2026-5451, GO-2026-5692]
  packages:
    - github.com/juju/juju/apiserver
    - github.com/juju/juju/apiserver/common/...
    - github.com/juju/juju/apiserver/facades/...
    - github.com/juju/juju/apiserver/stateauthenticator
    - github.com/juju/juju/secrets/...
    - github.com/juju/juju/state

# Juju's unit agent.
- advisories: [GO-2024-3173, GO-2024-3174]
  packages: [github.com/juju/juju/worker/...]

# LXD's daemon. Juju's client uses a few of LXD's types.
- advisories: [GO-2025-4000, GO-2025-4001, GO-2025-4002, GO-2025-4005, GO-2026-6917]
  packages: [github.com/canonical/lxd/lxd/...]
