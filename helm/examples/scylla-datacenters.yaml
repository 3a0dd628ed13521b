# Goes after scylla-operator.yaml, for a store in several data centres. Install when they have all joined: the keyspace
# gets three replicas in each that it finds. Run one release. It sends every request to its own data centre, whose
# nodes pass it on, so it needs no certificate from the others.
scylla:
  datacenter: us-east-1
  # local_quorum, the default, stays quick and goes on while the other data centres are away. But if this one is lost
  # for good, so is what it had not passed on. quorum waits for a majority of all replicas.
  consistency: quorum
