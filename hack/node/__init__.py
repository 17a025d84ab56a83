"""A cluster with real kubelets, inside a user namespace, for tests/node: `make test-node`."""
